#include "server/transport/library_logs.h"

#include <atomic>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {
namespace {

std::atomic<bool> library_errors_shown = false;

class LibraryLogSink : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    const bool shown = library_errors_shown && entry.log_severity() >= absl::LogSeverity::kError;
    const LogField source[] = {{"source", "grpc"}};
    Log(shown ? LogLevel::kWarning : LogLevel::kDebug, entry.text_message(), source);
  }
};

}  // namespace

void CaptureLibraryLogs() {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  static auto* const sink = new LibraryLogSink;
  absl::AddLogSink(sink);
}

void ShowLibraryErrors() { library_errors_shown = true; }

}  // namespace adaptpool::server
