#ifndef ADAPTPOOL_STREAM_H_
#define ADAPTPOOL_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"

namespace adaptpool {

// Pools an input as its bytes arrive, holding a few MiB of it at most, or for a mode or median all
// that a window spans. The outputs are the very bytes that `Run` gives, wherever the input is
// split. One thread at a time may use a stream.
class Stream {
 public:
  // About the most memory that a stream over `plans` holds, apart from its outputs.
  static int64_t WorkingBytes(std::span<const Plan> plans);

  // The arguments are those of `Run`. The memory behind `outputs`, and what `options` points to,
  // must outlive the stream. Nothing is written before the first Append.
  static absl::StatusOr<Stream> Create(std::span<const Plan> plans,
                                       std::span<const OutputBuffers> outputs,
                                       const RunOptions& options = {});

  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  // Takes the input's next bytes, which may end inside an element. Whole blocks are pooled where
  // they lie and only the rest is copied, so there is no gain in joining chunks first.
  // INVALID_ARGUMENT if they go past the input's end. After any error the stream is spent.
  absl::Status Append(std::span<const std::byte> chunk);

  // Completes the outputs. INVALID_ARGUMENT if part of the input is missing.
  absl::Status Finish();

  // Bytes still to come.
  int64_t remaining() const;

 private:
  struct State;
  explicit Stream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace adaptpool

#endif  // ADAPTPOOL_STREAM_H_
