#include "server/transport/grpc_versions.h"

#include <google/protobuf/stubs/common.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <string>
#include <string_view>

#include "server/config/units.h"
#include "server/telemetry/log.h"

#if __has_include("absl/log/log_sink.h")
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#define ADAPTPOOL_HAS_ABSL_LOG
#endif

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif

#if __has_include(<grpcpp/version_info.h>)
#include <grpcpp/version_info.h>
#define ADAPTPOOL_GRPC_MINOR_VERSION GRPC_CPP_VERSION_MINOR
#else
#define ADAPTPOOL_GRPC_MINOR_VERSION 51
#endif

namespace adaptpool::server {
namespace {

std::atomic<bool> library_errors_shown = false;

void LogFromLibrary(bool is_error, std::string_view message) {
  const LogField source[] = {{"source", "grpc"}};
  Log(is_error && library_errors_shown ? LogLevel::kWarning : LogLevel::kDebug, message, source);
}

#ifdef ADAPTPOOL_HAS_ABSL_LOG
class LibraryLogSink : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    LogFromLibrary(entry.log_severity() >= absl::LogSeverity::kError,
                   std::string(entry.text_message()));
  }
};
#endif

#if ADAPTPOOL_GRPC_MINOR_VERSION >= 64
class CoreCredentials final : public grpc::ServerCredentials {
 public:
  explicit CoreCredentials(grpc_server_credentials* credentials) : ServerCredentials(credentials) {}
};
#else
class CoreCredentials final : public grpc::ServerCredentials {
 public:
  explicit CoreCredentials(grpc_server_credentials* credentials) : credentials_(credentials) {}
  ~CoreCredentials() override { grpc_server_credentials_release(credentials_); }

  // The server has no such processor to set.
  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_);
  }

  grpc_server_credentials* credentials_;
};
#endif

}  // namespace

#if ADAPTPOOL_GRPC_MINOR_VERSION > 51

void ChooseGrpcFeatures() {}

void FixWindowAndSetKeepalive(int keepalive_ms, grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 2 * kMiB);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 * kMiB);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, keepalive_ms);
}

std::jthread KeepGrpcAwake() { return {}; }

#else

// With this feature each connection keeps several MiB to read into, whatever limit is set.
void ChooseGrpcFeatures() {
  const char* chosen = std::getenv("GRPC_EXPERIMENTS");
  const std::string experiments = std::string("-tcp_read_chunks,") + (chosen ? chosen : "");
  setenv("GRPC_EXPERIMENTS", experiments.c_str(), /*replace=*/1);
}

// Without its bandwidth probe, 1.51 holds a connection's window at 64 KiB past the message that is
// being read, so a sender stops after each chunk. With it the window starts at 4 MiB, and each
// probe widens it. Probes are spaced by half the keepalive time, so a time of weeks leaves only the
// first. A vanished peer is then found by TCP's timeout, once the stall timeout has ended its call.
void FixWindowAndSetKeepalive(int /*keepalive_ms*/, grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX - 1);  // INT_MAX means unset.
  builder.AddChannelArgument(GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, 256 * kKiB);
}

// The threads that run a process's callbacks also watch its sockets, and each sleeps for 100 ms
// after a second without a callback. So one callback is made twice a second: that of a call on a
// channel without credentials, which gRPC fails at once and without any I/O.
std::jthread KeepGrpcAwake() {
  return std::jthread([](const std::stop_token& stop) {
    struct Attempt {
      grpc::ClientContext context;
      grpc::ByteBuffer request{nullptr, 0};
      grpc::ByteBuffer reply;
    };
    grpc::GenericStub stub(grpc::CreateChannel("", nullptr));
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;
    while (!sleep.wait_for(lock, stop, std::chrono::milliseconds(500),
                           [&] { return stop.stop_requested(); })) {
      const auto attempt = std::make_shared<Attempt>();
      stub.UnaryCall(&attempt->context, "/", {}, &attempt->request, &attempt->reply,
                     [attempt](const grpc::Status&) {});
    }
  });
}

#endif

std::shared_ptr<grpc::ServerCredentials> WrapCredentials(grpc_server_credentials* credentials) {
  return std::make_shared<CoreCredentials>(credentials);
}

void CaptureLibraryLogs() {
#ifdef ADAPTPOOL_HAS_ABSL_LOG
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  static auto* const sink = new LibraryLogSink;
  absl::AddLogSink(sink);
#endif
#if ADAPTPOOL_GRPC_MINOR_VERSION < 65
  gpr_set_log_function([](gpr_log_func_args* entry) {
    LogFromLibrary(entry->severity == GPR_LOG_SEVERITY_ERROR, entry->message);
  });
#endif
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel level, const char*, int, const std::string& message) {
        LogFromLibrary(level >= google::protobuf::LOGLEVEL_ERROR, message);
      });
#endif
}

void ShowLibraryErrors() { library_errors_shown = true; }

}  // namespace adaptpool::server
