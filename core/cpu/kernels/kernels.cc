#include "core/cpu/kernels/kernels.h"

#include <cstdint>

#include "core/cpu/kernels/select.h"
#include "core/cpu/kernels/targets.h"
#include "hwy/cache_control.h"

namespace adaptpool::internal {

void FinishStreaming() { hwy::FlushStream(); }

Kernels SelectKernels(DType input, const Spec& spec) {
  if (spec.reduction == Reduction::kAvg) return SumKernels(input);
  Kernels kernels =
      spec.return_indices ? ArgMaxKernels(input, spec.index_dtype) : MaxKernels(input);
  const uint64_t sign = uint64_t{1} << (8 * kernels.lane_bytes - 1);
  // Integers are loaded with their top bit extended, and so is this.
  if (IsUnsigned(input)) kernels.flip = ~uint64_t{0} << (8 * SizeOf(input) - 1);
  if (spec.reduction == Reduction::kMin) kernels.flip ^= IsFloat(input) ? sign : ~uint64_t{0};
  // A flip would turn a NaN's key into the least.
  if (IsFloat(input) && kernels.flip != 0) kernels.ranked = nullptr;
  return kernels;
}

}  // namespace adaptpool::internal
