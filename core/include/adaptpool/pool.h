// The engine's entry points. `Pool` is all that most callers need:
//
//   absl::StatusOr<Result> result =
//       Pool({{DType::kFloat32, {1, 64, 8, 9}}, std::as_bytes(std::span(values))},
//            Spec{.reduction = Reduction::kAvg, .output_size = {5, 7}});
//
// To supply the output's memory, see `Run`. For repeated calls or a strided input, see operator.h,
// and for an input that arrives in pieces, stream.h.

#ifndef ADAPTPOOL_POOL_H_
#define ADAPTPOOL_POOL_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/cancellation.h"
#include "adaptpool/executor.h"
#include "adaptpool/plan.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool {

// Both pointers are borrowed, and may be null.
struct RunOptions {
  // Without one, the job runs on the calling thread. So does a small job.
  Executor* executor = nullptr;
  const CancellationToken* cancellation = nullptr;
};

// Where one plan writes. The spans may have any alignment, and must not overlap the input.
struct OutputBuffers {
  std::span<std::byte> output;
  std::span<std::byte> indices;  // Empty unless the plan has indices.
  std::span<std::byte> counts;   // Likewise.
};

// What one spec gives.
struct Result {
  OutputBuffers buffers() {
    const std::span<std::byte> none;
    return {output.data.span(), indices ? indices->data.span() : none,
            counts ? counts->data.span() : none};
  }

  Tensor output;
  std::optional<Tensor> indices;
  std::optional<Tensor> counts;
};

absl::StatusOr<Result> Pool(const TensorView& input, const Spec& spec,
                            const RunOptions& options = {});

// One result per spec. The input is read from memory once.
absl::StatusOr<std::vector<Result>> Pool(const TensorView& input, std::span<const Spec> specs,
                                         const RunOptions& options = {});

// Uninitialized results of the right dtypes and shapes, one per plan.
absl::StatusOr<std::vector<Result>> AllocateResults(std::span<const Plan> plans);
std::vector<OutputBuffers> BuffersOf(std::span<Result> results);

// Runs plans that were made for the same input; `outputs[i]` receives the result of `plans[i]`.
// Fails on buffers of the wrong size, when cancelled, or with RESOURCE_EXHAUSTED if memory runs
// out. The outputs are then unspecified.
absl::Status Run(std::span<const Plan> plans, std::span<const std::byte> input,
                 std::span<const OutputBuffers> outputs, const RunOptions& options = {});

}  // namespace adaptpool

#endif  // ADAPTPOOL_POOL_H_
