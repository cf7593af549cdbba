// From a pool's outputs back to the shape of its input. Both functions give the same bytes at any
// thread count. They write every element of their result, which must not overlap what they read,
// and leave it unspecified if they fail. Every span must be aligned to its elements.

#ifndef ADAPTPOOL_GRADIENT_H_
#define ADAPTPOOL_GRADIENT_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "adaptpool/tensor.h"

namespace adaptpool {

// The gradient of a float input, from that of the plan's output. Where windows overlap it adds up,
// in float32 at least, and a cell that is left out gets 0.
//
// `saved` is a result of the pool. For a max or min it is the indices, so the plan must have them.
// For an avg or sum it may be empty, but one with a mask or `min_count` is quicker given the
// counts. An index out of range is INVALID_ARGUMENT. So is a mode or median, and an avg or sum with
// `ignore`, `weights`, area windows or another `output_dtype`.
absl::Status Gradient(const Plan& plan, std::span<const std::byte> output_gradient,
                      std::span<const std::byte> saved, std::span<std::byte> input_gradient,
                      const RunOptions& options = {});

// Puts each value at its index in the pooled axes, and 0 elsewhere. Of two values with one index,
// the later stands. `result` has the shape of `values`, but with `size` on the axes from
// `first_axis` on. An index out of range is INVALID_ARGUMENT.
absl::Status Unpool(const TensorView& values, const TensorView& indices, int first_axis,
                    std::span<const int64_t> size, std::span<std::byte> result,
                    const RunOptions& options = {});

}  // namespace adaptpool

#endif  // ADAPTPOOL_GRADIENT_H_
