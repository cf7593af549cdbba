#ifndef ADAPTPOOL_CORE_CPU_STREAM_RUNNER_H_
#define ADAPTPOOL_CORE_CPU_STREAM_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "adaptpool/buffer.h"
#include "core/cpu/tile_runner.h"

namespace adaptpool::internal {

// Runs plans on an input that comes in pieces. Each plan has been run up to a boundary between its
// blocks, and the bytes from the earliest such boundary on are kept. A mode or median stops between
// slices, and also keeps those before that its unfinished windows span.
class StreamRunner {
 public:
  // The arguments are those of a TileRunner.
  StreamRunner(const PreparedPlans& plans, std::span<const OutputBuffers> outputs,
               const RunOptions& options, std::span<const std::byte> mask = {});

  // `chunk` does not go past the input's end.
  absl::Status Append(std::span<const std::byte> chunk);

  int64_t received() const { return received_; }
  int64_t remaining() const { return total_ - received_; }

 private:
  int64_t NextStop(size_t plan, int64_t byte) const;
  int64_t NextBoundary() const;
  int64_t FirstNeeded(size_t plan) const;
  bool Advance(size_t plan);
  absl::Status PoolAndKeepRest(std::span<const std::byte> bytes);

  const PreparedPlans& plans_;
  TileRunner runner_;
  int64_t total_;
  int64_t element_bytes_;
  int64_t received_ = 0;
  // Bytes, for each plan.
  std::vector<int64_t> done_;
  std::vector<int64_t> awaited_;
  Buffer staging_;
  int64_t staged_ = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_STREAM_RUNNER_H_
