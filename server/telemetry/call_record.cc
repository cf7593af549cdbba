#include "server/telemetry/call_record.h"

#include <string_view>
#include <vector>

#include "server/telemetry/log.h"

namespace adaptpool::server {
namespace {

// Cuts between two UTF-8 characters.
std::string CutForLog(std::string text, size_t most_bytes) {
  if (text.size() <= most_bytes) return text;
  while (most_bytes > 0 && (text[most_bytes] & 0xC0) == 0x80) --most_bytes;
  text.resize(most_bytes);
  return text + "...";
}

LogLevel LevelOf(const CallRecord& call) {
  return call.status.ok() && call.failed_items == 0 ? LogLevel::kDebug : LogLevel::kWarning;
}

}  // namespace

const char* MethodName(Method method) {
  constexpr const char* kNames[kMethodCount] = {
      "Pool",         "PoolBatch", "PoolStream", "ModelInfer",     "HttpInfer",
      "SharedMemory", "Explain",   "GetInfo",    "InferenceQuery", "HttpQuery"};
  return kNames[static_cast<size_t>(method)];
}

bool WillLog(const CallRecord& call) { return ShouldLog(LevelOf(call)); }

void LogCall(const CallRecord& call) {
  if (!WillLog(call)) return;
  const bool only_items_failed = call.status.ok() && call.failed_items > 0;
  const absl::Status& status = only_items_failed ? call.first_item_status : call.status;
  const std::string code = absl::StatusCodeToString(status.code());
  const std::string name = CutForLog(call.name, 128);
  const std::string error = CutForLog(std::string(status.message()), 512);
  const auto duration =
      std::chrono::duration_cast<std::chrono::microseconds>(CallRecord::Clock::now() - call.start);

  std::vector<LogField> fields = {{"method", MethodName(call.method)}, {"code", code}};
  if (only_items_failed) fields.push_back({"failed_items", call.failed_items});
  if (!name.empty()) fields.push_back({"name", name});
  if (!status.ok()) fields.push_back({"error", error});
  if (!call.trace_id.empty()) fields.push_back({"trace_id", call.trace_id});
  fields.insert(fields.end(), {{"peer", call.peer},
                               {"received_bytes", call.received_bytes},
                               {"sent_bytes", call.sent_bytes},
                               {"duration_us", int64_t{duration.count()}}});
  const char* failure = only_items_failed ? "batch items failed" : "call failed";
  Log(LevelOf(call), status.ok() ? "call done" : failure, fields);
}

}  // namespace adaptpool::server
