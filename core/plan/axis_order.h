// Pooling a permuted view in the order in which it lies in memory. A channels-last tensor, say, is
// then dense, and its spec differs only in `axis`.

#ifndef ADAPTPOOL_CORE_PLAN_AXIS_ORDER_H_
#define ADAPTPOOL_CORE_PLAN_AXIS_ORDER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"
#include "core/plan/validation.h"
#include "core/system/strided_reader.h"

namespace adaptpool::internal {

// The axes from the outermost in memory to the innermost, as far as valid `specs` of the `pooled`
// axes keep their meaning. Those stay together. They also keep their order if indices, lengths or
// regions count along them. Lengths, regions and a mask for each item keep the batch first.
std::vector<int> MemoryOrder(std::span<const int64_t> shape, std::span<const int64_t> strides,
                             PooledAxes pooled, std::span<const Spec> specs);

// Reads a valid, row-major mask with its axes in the input's `order`.
StridedReader MaskReader(const TensorInfo& mask, PooledAxes pooled, std::span<const int> order);

// The spec that does for the input with its axes in `order` what `spec` does for the input.
Spec TransposeSpec(const Spec& spec, PooledAxes pooled, std::span<const int> order);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_AXIS_ORDER_H_
