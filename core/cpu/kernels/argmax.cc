// The kernels of max and min with indices.

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/argmax.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <typename From>
StoreIndicesFn IndexStore(DType to) {
  return to == DType::kInt64 ? StoreIndices<From, int64_t> : StoreIndices<From, int32_t>;
}

Kernels ArgMaxTable(DType input, DType index_dtype) {
  Kernels kernels = ComparingKernels<ArgMax>(input);
  const auto from_lanes = kernels.lane_bytes == 4 ? IndexStore<int32_t> : IndexStore<int64_t>;
  kernels.store_indices = from_lanes(index_dtype);
  kernels.widen_indices = from_lanes(DType::kInt64);
  kernels.store_wide_indices = IndexStore<int64_t>(index_dtype);
  return kernels;
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(ArgMaxTable);

Kernels ArgMaxKernels(DType input, DType index_dtype) {
  return HWY_DYNAMIC_DISPATCH(ArgMaxTable)(input, index_dtype);
}

}  // namespace adaptpool::internal
#endif
