#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <future>
#include <list>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/version.h"
#include "server/grpc_versions.h"
#include "server/health_service.h"
#include "server/log.h"
#include "server/pooling_service.h"
#include "server/resources.h"
#include "server/tls_credentials.h"

namespace adaptpool::server {
namespace {

// How long a shutdown lets clients take the last bytes and hang up. Closing first could reset a
// connection that still holds the end of a reply; an idle client may never answer.
constexpr std::chrono::milliseconds kLinger(500);

int AsChannelArgument(int64_t value) { return static_cast<int>(std::min<int64_t>(value, INT_MAX)); }

void ConfigureTransport(const Settings& settings, grpc::ServerBuilder& builder) {
  // With SO_REUSEPORT a second server would quietly share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);

  // A compressed message could unpack to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);

  // GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, which an older gRPC passes over.
  builder.AddChannelArgument("grpc.max_allowed_incoming_connections", settings.max_connections);
  // Above --max-calls, so that a busy server says so and still answers a health check.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 2 * settings.limits.max_calls + 64);
  // Only reflection takes a thread for each call.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(64));

  // Finds a peer that has vanished. This is also TCP's timeout, which a brief pause must not trip.
  const int patience = AsChannelArgument(std::max<int64_t>(settings.stall_timeout.count(), 10'000));
  FixWindowAndSetKeepalive(patience, builder);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patience);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, patience);
  // Clients may ping as often as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

class RunningServer final : public Server {
 public:
  explicit RunningServer(const Settings& settings)
      : settings_(settings), resources_(settings), pooling_(resources_) {}

  absl::Status Listen() {
    std::optional<TlsMaterial> tls;
    if (settings_.tls.cert) {
      ADAPTPOOL_ASSIGN_OR_RETURN(tls, ReadTlsMaterial(settings_.tls));
      ADAPTPOOL_RETURN_IF_ERROR(CheckTlsMaterial(*tls, settings_.tls));
    }
    std::vector<Address> all = settings_.listen;
    if (settings_.metrics_listen) all.push_back(*settings_.metrics_listen);
    if (settings_.health_listen) all.push_back(*settings_.health_listen);
    ADAPTPOOL_RETURN_IF_ERROR(CheckAvailable(all));

    if (settings_.metrics_listen) {
      ADAPTPOOL_ASSIGN_OR_RETURN(settings_.metrics_listen->port,
                                 resources_.metrics.Expose(*settings_.metrics_listen));
    }
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    ADAPTPOOL_RETURN_IF_ERROR(ListenForCalls(tls));
    // Last, so that a probe never passes before calls are served.
    return settings_.health_listen ? ListenForProbes() : absl::OkStatus();
  }

  void AnnounceReady() const {
    const Limits& limits = settings_.limits;
    const std::string budget = FormatSize(limits.memory_budget);
    const std::string message_size = FormatSize(limits.max_message_size);
    const std::string grpc_version = grpc::Version();
    const char* tls = settings_.tls.client_ca ? "mutual" : "on";
    const LogField fields[] = {{"simd_target", SimdTarget()},
                               {"grpc", grpc_version},
                               {"threads", int64_t{limits.threads}},
                               {"memory_budget", budget},
                               {"max_message_size", message_size},
                               {"max_calls", int64_t{limits.max_calls}},
                               {"tls", settings_.tls.cert ? tls : "off"}};
    Log(LogLevel::kInfo, absl::StrCat("adaptpool-server ", Version()), fields);
    for (const Address& address : settings_.listen) {
      if (settings_.tls.cert || IsLocal(address)) continue;
      Log(LogLevel::kWarning,
          absl::StrCat("serving plaintext at ", address.ToString(),
                       ", which is not a loopback address; see --tls-cert and --tls-key"));
    }
    if (settings_.metrics_listen) Announce("metrics on " + settings_.metrics_listen->ToString());
    if (settings_.health_listen) Announce("health on " + settings_.health_listen->ToString());
    for (const Address& address : settings_.listen) Announce("listening on " + address.ToString());
  }

  void Drain(absl::FunctionRef<bool()> give_up) override {
    Admission& admission = resources_.admission;
    admission.Drain();
    health_.StopServing();
    probe_health_.StopServing();
    LogCallsLeft(LogLevel::kInfo, "draining");

    // The listeners stay open meanwhile, so that a health check gets its answer.
    const auto deadline = std::chrono::steady_clock::now() + settings_.drain_timeout;
    while (admission.calls_in_progress() > 0 && std::chrono::steady_clock::now() < deadline &&
           !give_up()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    if (admission.calls_in_progress() > 0) {
      LogCallsLeft(LogLevel::kWarning, "cancelling the calls that have not finished");
    }

    health_.EndWatches();
    probe_health_.EndWatches();
    const auto hang_up = std::chrono::system_clock::now() + kLinger;
    // gRPC waits past its deadline for a write to a client that has frozen.
    shutdown_ = std::async(std::launch::async, [this, hang_up] {
      server_->Shutdown(hang_up);
      if (probe_server_) probe_server_->Shutdown(hang_up);
    });
    shutdown_.wait_for(3 * kLinger);
    Log(LogLevel::kInfo, "stopped");
  }

 private:
  absl::Status ListenForCalls(const std::optional<TlsMaterial>& tls) {
    grpc::ServerBuilder builder;
    ConfigureTransport(settings_, builder);
    // Where gRPC would receive all of the message anyway, the server's own error is the clearer.
    builder.SetMaxReceiveMessageSize(
        kGrpcEnforcesLimits ? AsChannelArgument(settings_.limits.max_message_size) : -1);
    if (settings_.max_connection_age.count() > 0) {
      // With no grace period set, calls on an aged connection take as long as they need.
      builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                                 AsChannelArgument(settings_.max_connection_age.count()));
    }
    builder.RegisterService(&pooling_);
    builder.RegisterService(&health_);
    return Build(builder, settings_.listen, tls, server_);
  }

  absl::Status ListenForProbes() {
    grpc::ServerBuilder builder;
    ConfigureTransport(settings_, builder);
    builder.SetMaxReceiveMessageSize(4 * kKiB);
    builder.RegisterService(&probe_health_);
    return Build(builder, {&*settings_.health_listen, 1}, std::nullopt, probe_server_);
  }

  // Replaces each port 0 of `addresses` with the real one.
  absl::Status Build(grpc::ServerBuilder& builder, std::span<Address> addresses,
                     const std::optional<TlsMaterial>& tls, std::unique_ptr<grpc::Server>& server) {
    std::vector<int> ports(addresses.size());
    for (size_t i = 0; i < addresses.size(); ++i) {
      builder.AddListeningPort(addresses[i].ToString(),
                               tls ? credentials_.emplace_back(settings_.tls, *tls).get()
                                   : grpc::InsecureServerCredentials(),
                               &ports[i]);
    }
    server = builder.BuildAndStart();
    for (size_t i = 0; i < addresses.size(); ++i) {
      // gRPC takes the addresses in order, and stops at the first that fails.
      if (ports[i] == 0) {
        return addresses[i].CannotListen(
            tls ? "gRPC refused the address or the TLS files; --log-level debug says why"
                : "gRPC refused the address; --log-level debug says why");
      }
      addresses[i].port = ports[i];
    }
    return server ? absl::OkStatus() : absl::InternalError("gRPC did not start");
  }

  void LogCallsLeft(LogLevel level, const char* message) const {
    const LogField fields[] = {{"calls_in_progress", resources_.admission.calls_in_progress()}};
    Log(level, message, fields);
  }

  Settings settings_;
  Resources resources_;
  PoolingService pooling_;
  HealthService health_;
  HealthService probe_health_;
  std::list<TlsCredentials> credentials_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::Server> probe_server_;
  std::future<void> shutdown_;  // Last, so that destruction waits for it first.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Settings& settings) {
  CaptureLibraryLogs();
  auto server = std::make_unique<RunningServer>(settings);
  ADAPTPOOL_RETURN_IF_ERROR(server->Listen());
  ShowLibraryErrors();
  server->AnnounceReady();
  return server;
}

}  // namespace adaptpool::server
