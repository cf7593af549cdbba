#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <future>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/version.h"
#include "grpc/health/v1/health.pb.h"
#include "server/http/http_server.h"
#include "server/inference/grpc_service.h"
#include "server/inference/http_service.h"
#include "server/jobs/call.h"
#include "server/process.h"
#include "server/rpc/pooling_service.h"
#include "server/rpc/reflection_calls.h"
#include "server/shared_memory/memory_service.h"
#include "server/telemetry/log.h"
#include "server/transport/library_logs.h"
#include "server/transport/listener.h"
#include "server/transport/message_quota.h"
#include "server/transport/tls_credentials.h"

namespace adaptpool::server {
namespace {

// How long a shutdown lets clients take the last bytes and hang up. Closing first could reset a
// connection that still holds the end of a reply; an idle client may never answer.
constexpr std::chrono::milliseconds kLinger(500);

int AsChannelArgument(int64_t value) { return static_cast<int>(std::min<int64_t>(value, INT_MAX)); }

// For a peer that has vanished, in milliseconds. A brief pause must not use it up.
int PatienceOf(const Settings& settings) {
  return AsChannelArgument(std::max<int64_t>(settings.stall_timeout.count(), 10'000));
}

void ConfigureTransport(const Settings& settings, grpc::ServerBuilder& builder) {
  // A compressed message could unpack to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);

  // Above all the calls that may be open, so that a connection that many clients share still takes
  // a new call, or a health check.
  const Limits& limits = settings.limits;
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             limits.max_calls + WaitingCalls::CapacityFor(limits) + 64);

  // gRPC's own window grows under load, and its read buffers with it: 64 clients took the process
  // to 858 MiB, and not about 210.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 * kMiB);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 * kMiB);

  const int patience = PatienceOf(settings);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, patience);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patience);
  // gRPC waits this long for the answer to a ping, whatever the line above says.
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", patience);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, patience);
  // Clients may ping as often as they like.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

void AnswerScrape(const Metrics& metrics, HttpExchange& exchange) {
  HttpReply reply = {.headers = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"};
  if (exchange.head().ok() && exchange.head()->path() == "/metrics") {
    reply.text = metrics.Scrape();
  } else {
    reply.code = exchange.head().ok() ? 404 : 400;
    reply.text = "this address serves only /metrics\n";
  }
  exchange.Send(reply).IgnoreError();
}

class Server {
 public:
  explicit Server(const Settings& settings) : settings_(settings), backend_(settings) {}

  absl::Status Listen() {
    ADAPTPOOL_RETURN_IF_ERROR(backend_.sources.Check());
    if (settings_.tls.cert) ADAPTPOOL_RETURN_IF_ERROR(credentials_.emplace(settings_.tls).Start());
    for (Address& address : settings_.listen) ADAPTPOOL_RETURN_IF_ERROR(Open(address));
    ADAPTPOOL_RETURN_IF_ERROR(OpenMemorySockets());
    if (settings_.health_listen) ADAPTPOOL_RETURN_IF_ERROR(Open(*settings_.health_listen));
    ADAPTPOOL_RETURN_IF_ERROR(OpenApart(settings_.http_listen, http_listener_));
    ADAPTPOOL_RETURN_IF_ERROR(OpenApart(settings_.metrics_listen, metrics_listener_));
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::Server::SetGlobalCallbacks(&reflection_calls_);
    grpc::EnableDefaultHealthCheckService(true);
    // Reflection needs the service's schema, which gRPC does not carry. This links it.
    std::ignore = grpc::health::v1::HealthCheckRequest::descriptor();
    ADAPTPOOL_RETURN_IF_ERROR(ServeCalls());
    // Last, so that a probe never passes before calls are served.
    return settings_.health_listen ? ServeProbes() : absl::OkStatus();
  }

  // Its threads are never joined, so nothing may fail after this. Connections wait until then.
  void ServeHttp() {
    if (!http_listener_) return;
    http_.emplace(settings_, backend_.admission, credentials_ ? &*credentials_ : nullptr,
                  [this](HttpExchange& exchange) { AnswerHttp(backend_, exchange); });
    Accept(*http_listener_, [this](int /*listener_fd*/, int fd) { return http_->Serve(fd); });
  }

  // The same holds for this. The flags that limit connections are meant for calls, not for scrapes.
  void ServeMetrics() {
    if (!metrics_listener_) return;
    scrapes_.emplace(Settings(), backend_.admission, nullptr,
                     [this](HttpExchange& exchange) { AnswerScrape(backend_.metrics, exchange); });
    metrics_listener_->Start({.max_connections = 64, .serve = [this](int /*listener_fd*/, int fd) {
                                return scrapes_->Serve(fd);
                              }});
  }

  // And for this.
  void ServeSharedMemory() {
    for (const auto& listener : memory_listeners_) {
      // Each region may have a connection of its own.
      listener->Start(
          {.max_connections = settings_.max_connections + settings_.limits.max_shared_regions,
           .unix_timeout = settings_.stall_timeout,
           .serve = [this, peer = listener->address().ToString()](int /*listener_fd*/, int fd) {
             return memory_service_.Serve(fd, peer);
           }});
    }
  }

  void AnnounceReady() const {
    const Limits& limits = settings_.limits;
    const std::string budget = FormatSize(limits.memory_budget);
    const std::string message_memory = FormatSize(limits.message_memory);
    const std::string message_size = FormatSize(limits.max_message_size);
    const std::string grpc_version = grpc::Version();
    const char* tls = settings_.tls.client_ca ? "mutual" : "on";
    const LogField fields[] = {{"simd_target", SimdTarget()},
                               {"grpc", grpc_version},
                               {"threads", int64_t{limits.threads}},
                               {"memory_budget", budget},
                               {"message_memory", message_memory},
                               {"max_message_size", message_size},
                               {"max_calls", int64_t{limits.max_calls}},
                               {"shared_memory", memory_listeners_.empty() ? "off" : "on"},
                               {"tls", settings_.tls.cert ? tls : "off"}};
    Log(LogLevel::kInfo, absl::StrCat("adaptpool-server ", Version()), fields);
    for (const std::string& name : settings_.unknown_variables) {
      Log(LogLevel::kWarning, name + " is not a setting, and has no effect; see --help");
    }
    for (const auto& [name, folder] : settings_.sources) {
      Log(LogLevel::kInfo, absl::StrCat("every caller may read ", folder, " as the source ", name));
    }
    std::vector<Address> served = settings_.listen;
    if (settings_.http_listen) served.push_back(*settings_.http_listen);
    for (const Address& address : served) {
      if (settings_.tls.cert || IsLocal(address)) continue;
      Log(LogLevel::kWarning,
          absl::StrCat("serving plaintext at ", address.ToString(),
                       ", which is not a loopback address; see --tls-cert and --tls-key"));
    }
    if (settings_.metrics_listen) Announce("metrics on " + settings_.metrics_listen->ToString());
    if (settings_.health_listen) Announce("health on " + settings_.health_listen->ToString());
    if (settings_.http_listen) Announce("HTTP on " + settings_.http_listen->ToString());
    for (const Address& address : settings_.listen) Announce("listening on " + address.ToString());
  }

  // Turns health to NOT_SERVING, refuses new calls, waits for those in progress, and closes. It
  // cancels what is left after the drain timeout, or at a further Ctrl-C.
  void Drain() {
    // One Ctrl-C arrives twice under a wrapper that forwards it, so only a later one ends the wait.
    const auto echo_ends = std::chrono::steady_clock::now() + std::chrono::milliseconds(250);
    const Usage& usage = backend_.admission.usage();
    backend_.admission.Drain();
    for (const auto& server : servers_) server->GetHealthCheckService()->Shutdown();
    LogCallsLeft(LogLevel::kInfo, "draining");

    // The listeners stay open meanwhile, so that a health check gets its answer.
    const auto deadline = std::chrono::steady_clock::now() + settings_.drain_timeout;
    while (usage.open_calls > 0 && std::chrono::steady_clock::now() < deadline &&
           !(TakeInterrupt() && std::chrono::steady_clock::now() > echo_ends)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    if (usage.open_calls > 0) {
      LogCallsLeft(LogLevel::kWarning, "cancelling the calls that have not finished");
    }

    listeners_.clear();
    http_listener_.reset();
    memory_listeners_.clear();
    const auto hang_up = std::chrono::system_clock::now() + kLinger;
    // gRPC waits past its deadline for a write to a client that has frozen.
    shutdown_ = std::async(std::launch::async, [this, hang_up] {
      for (const auto& server : servers_) server->Shutdown(hang_up);
    });
    shutdown_.wait_for(3 * kLinger);
    while ((memory_service_.busy() || (http_ && http_->busy())) &&
           std::chrono::system_clock::now() < hang_up) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    Log(LogLevel::kInfo, "stopped");
  }

 private:
  // Replaces a port 0 with the real one.
  absl::Status Open(Address& address) {
    absl::StatusOr<std::unique_ptr<Listener>> opened = Listener::Open(address);
    if (opened.ok()) {
      address = listeners_.emplace_back(*std::move(opened))->address();
      return absl::OkStatus();
    }
    // The setting to change may be the earlier one, if this one is an image's default.
    for (const auto& earlier : listeners_) {
      if (address.port == 0 || earlier->address().port != address.port) continue;
      return absl::FailedPreconditionError(absl::StrCat(
          opened.status().message(), " (", earlier->address().origin, " has the same port)"));
    }
    return opened.status();
  }

  // For an address that gRPC does not serve.
  absl::Status OpenApart(std::optional<Address>& address, std::unique_ptr<Listener>& listener) {
    if (!address) return absl::OkStatus();
    ADAPTPOOL_RETURN_IF_ERROR(Open(*address));
    listener = std::move(listeners_.back());
    listeners_.pop_back();
    return absl::OkStatus();
  }

  absl::Status OpenMemorySockets() {
    if (settings_.limits.max_shared_regions == 0) return absl::OkStatus();
    for (const Address& address : settings_.listen) {
      if (!address.is_unix()) continue;
      ADAPTPOOL_ASSIGN_OR_RETURN(memory_listeners_.emplace_back(),
                                 Listener::Open(*address.ForSharedMemory()));
    }
    return absl::OkStatus();
  }

  absl::Status ServeCalls() {
    grpc::ServerBuilder builder;
    ConfigureTransport(settings_, builder);
    builder.SetResourceQuota(message_quota_.get());
    const Limits& limits = settings_.limits;
    builder.SetMaxReceiveMessageSize(AsChannelArgument(limits.max_message_size));
    if (settings_.max_connection_age.count() > 0) {
      // With no grace period set, calls on an aged connection take as long as they need.
      builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                                 AsChannelArgument(settings_.max_connection_age.count()));
    }
    builder.RegisterService(pooling_.get()).RegisterService(inference_.get());
    builder.RegisterCallbackGenericService(&router_);
    return Serve(builder, credentials_ ? credentials_->get() : grpc::InsecureServerCredentials(),
                 std::span(listeners_).first(settings_.listen.size()));
  }

  absl::Status ServeProbes() {
    grpc::ServerBuilder builder;
    ConfigureTransport(settings_, builder);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(64).Resize(16 * kMiB));
    builder.SetMaxReceiveMessageSize(4 * kKiB);
    return Serve(builder, grpc::InsecureServerCredentials(), std::span(listeners_).last(1));
  }

  absl::Status Serve(grpc::ServerBuilder& builder,
                     std::shared_ptr<grpc::ServerCredentials> credentials,
                     std::span<const std::unique_ptr<Listener>> listeners) {
    using Acceptor = grpc::experimental::ExternalConnectionAcceptor;
    const std::shared_ptr<Acceptor> acceptor = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        std::move(credentials));
    std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
    if (!server) return absl::InternalError("gRPC did not start; --log-level debug says why");
    server->GetHealthCheckService()->SetServingStatus("adaptpool.v1.PoolingService", true);
    server->GetHealthCheckService()->SetServingStatus("inference.GRPCInferenceService", true);
    servers_.push_back(std::move(server));
    for (const auto& listener : listeners) {
      Accept(*listener, [acceptor](int listener_fd, int fd) {
        Acceptor::NewConnectionParameters connection;
        connection.listener_fd = listener_fd;
        connection.fd = fd;
        // A channel connects ahead of its calls, so only one without HTTP/2's preface is silent.
        constexpr int kPrefaceBytes = 24 + 9;
        Listener::IsSilent is_silent = SilentUntil(fd, kPrefaceBytes);
        acceptor->HandleNewConnection(&connection);
        return is_silent;
      });
    }
    return absl::OkStatus();
  }

  void Accept(Listener& listener, decltype(Listener::Options::serve) serve) const {
    listener.Start({.max_connections = settings_.max_connections,
                    .tcp_timeout = std::chrono::milliseconds(PatienceOf(settings_)),
                    .unix_timeout = settings_.stall_timeout,
                    .serve = std::move(serve)});
  }

  void LogCallsLeft(LogLevel level, const char* message) const {
    const LogField fields[] = {{"calls_in_progress", backend_.admission.usage().open_calls.load()}};
    Log(level, message, fields);
  }

  Settings settings_;
  Backend backend_;
  ReflectionCalls reflection_calls_;
  MessageQuota message_quota_{settings_.limits.message_memory, ReflectionCalls::kThreads};
  CallRouter router_{backend_, settings_.stall_timeout};
  const std::unique_ptr<grpc::Service> pooling_ = MakePoolingService(router_);
  const std::unique_ptr<grpc::Service> inference_ = MakeInferenceService(router_);
  MemoryService memory_service_{backend_, settings_.stall_timeout};
  std::vector<std::unique_ptr<Listener>> memory_listeners_;
  std::optional<TlsCredentials> credentials_;
  std::optional<HttpServer> http_;
  std::unique_ptr<Listener> http_listener_;
  std::optional<HttpServer> scrapes_;
  std::unique_ptr<Listener> metrics_listener_;
  std::vector<std::unique_ptr<grpc::Server>> servers_;  // That of the calls, then the probes'.
  std::vector<std::unique_ptr<Listener>> listeners_;    // Those of --listen, then the probes'.
  std::future<void> shutdown_;  // Last, so that destruction waits for it first.
};

}  // namespace

absl::Status RunServer(const Settings& settings) {
  CaptureLibraryLogs();
  Server server(settings);
  ADAPTPOOL_RETURN_IF_ERROR(server.Listen());
  server.ServeHttp();
  server.ServeMetrics();
  server.ServeSharedMemory();
  ShowLibraryErrors();
  server.AnnounceReady();
  AwaitStopSignal();
  server.Drain();
  // Nothing is left to flush, and destructors would wait for frozen clients.
  std::_Exit(0);
}

}  // namespace adaptpool::server
