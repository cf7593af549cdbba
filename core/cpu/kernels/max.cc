// The kernels of max and min without indices.

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/max.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

Kernels MaxTable(DType input) { return ComparingKernels<Max>(input); }

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(MaxTable);

Kernels MaxKernels(DType input) { return HWY_DYNAMIC_DISPATCH(MaxTable)(input); }

}  // namespace adaptpool::internal
#endif
