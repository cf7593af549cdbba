#include "core/cpu/kernels/targets.h"

#include <cstdint>

#include "adaptpool/version.h"
#include "core/cpu/kernels/kernels.h"
#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/targets.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "hwy/highway.h"

namespace adaptpool::internal::HWY_NAMESPACE {

int64_t Target() { return HWY_TARGET; }

}  // namespace adaptpool::internal::HWY_NAMESPACE

#if HWY_ONCE
namespace adaptpool {
namespace internal {

void FinishStreaming() { hwy::FlushStream(); }

HWY_EXPORT(Target);

const char* TargetName() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(Target)()); }

}  // namespace internal

const char* SimdTarget() { return internal::TargetName(); }

}  // namespace adaptpool
#endif
