#ifndef ADAPTPOOL_SERVER_TELEMETRY_CALL_RECORD_H_
#define ADAPTPOOL_SERVER_TELEMETRY_CALL_RECORD_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace adaptpool::server {

// What a call asked for. Those before kExplain pool.
enum class Method : uint8_t {
  kPool,
  kPoolBatch,
  kPoolStream,
  kModelInfer,
  kHttpInfer,
  kSharedMemory,  // A job on PATH.memory.
  kExplain,
  kGetInfo,
  kInferenceQuery,  // The other methods of GRPCInferenceService.
  kHttpQuery,       // Any other HTTP request.
};
inline constexpr size_t kMethodCount = static_cast<size_t>(Method::kHttpQuery) + 1;

const char* MethodName(Method method);

// What the log and the metrics learn of one call.
struct CallRecord {
  using Clock = std::chrono::steady_clock;

  Method method = Method::kPool;
  Clock::time_point start = Clock::now();
  absl::Status status;
  // The request's name; for a batch, that of its first failed item.
  std::string name;
  std::string peer;
  std::string trace_id;  // Empty without a valid traceparent.

  int64_t failed_items = 0;
  absl::Status first_item_status;

  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;
  // Summed over the call's tasks.
  Clock::duration queue_time = {};
  Clock::duration compute_time = {};
};

// Whether LogCall writes a line, and so needs the peer and the trace id.
bool WillLog(const CallRecord& call);

// Writes one line: a warning if the call or one of its items failed, else at the debug level.
void LogCall(const CallRecord& call);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TELEMETRY_CALL_RECORD_H_
