#ifndef ADAPTPOOL_SERVER_TELEMETRY_USAGE_H_
#define ADAPTPOOL_SERVER_TELEMETRY_USAGE_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace adaptpool::server {

// Why a call or a job was turned away.
enum class Refusal : uint8_t {
  kDraining,
  kCalls,
  kBudget,
  kMessageSize,
  kOutputSize,
  kWork,
  kSharedMemory
};
inline constexpr size_t kRefusalCount = 7;

// The counters that admission decides by. The metrics read these, so there is no copy to drift.
struct Usage {
  int64_t bytes() const { return budget_bytes + small_job_bytes; }

  std::atomic<int64_t> open_calls = 0;
  std::atomic<int64_t> calls = 0;  // The open ones that have a place.
  std::atomic<int64_t> budget_bytes = 0;
  std::atomic<int64_t> small_job_bytes = 0;
  std::atomic<int64_t> shared_regions = 0;
  std::atomic<int64_t> shared_bytes = 0;
  std::array<std::atomic<int64_t>, kRefusalCount> refusals = {};
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TELEMETRY_USAGE_H_
