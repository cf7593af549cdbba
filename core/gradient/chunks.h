#ifndef ADAPTPOOL_CORE_GRADIENT_CHUNKS_H_
#define ADAPTPOOL_CORE_GRADIENT_CHUNKS_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "adaptpool/pool.h"
#include "core/base/arithmetic.h"
#include "core/base/out_of_memory.h"
#include "core/base/range.h"
#include "core/system/float_environment.h"

namespace adaptpool::internal {

// Elements that a thread takes at a time: enough to hide the cost of taking them, and few enough
// to stay in its cache.
inline constexpr int64_t kChunkElements = 1 << 15;

// Calls `body` on chunks of `units`, each unit of which touches about `elements`. Returns the
// failure of the earliest chunk that has one.
inline absl::Status ForEachChunk(Range units, int64_t elements, const RunOptions& options,
                                 absl::FunctionRef<absl::Status(Range)> body) {
  const int64_t step = CeilDiv(kChunkElements, std::max<int64_t>(elements, 1));
  const int64_t count = CeilDiv(units.size(), step);
  std::mutex mutex;
  std::atomic<int64_t> failed = count;
  absl::Status failure;
  const auto run = [&](int64_t i) {
    if (i > failed) return;
    const FloatEnvironment environment;
    const Range chunk = {units.begin + i * step, std::min(units.begin + (i + 1) * step, units.end)};
    absl::Status status =
        options.cancellation != nullptr ? options.cancellation->status() : absl::OkStatus();
    if (status.ok()) status = CatchOutOfMemory([&] { return body(chunk); });
    if (status.ok()) return;
    const std::scoped_lock lock(mutex);
    if (i > failed) return;
    failed = i;
    failure = status;
  };
  if (options.executor != nullptr && count > 1 &&
      SaturatingMul(units.size(), elements) >= 4 * kChunkElements) {
    options.executor->ParallelFor(count, run);
  } else {
    for (int64_t i = 0; i < count; ++i) run(i);
  }
  return failure;
}

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_GRADIENT_CHUNKS_H_
