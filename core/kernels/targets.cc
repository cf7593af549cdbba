#include "core/kernels/targets.h"

#include <cstdint>

#include "adaptpool/version.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/targets.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "hwy/highway.h"

namespace adaptpool::internal::HWY_NAMESPACE {

int64_t Target() { return HWY_TARGET; }

}  // namespace adaptpool::internal::HWY_NAMESPACE

#if HWY_ONCE
#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace adaptpool {
namespace internal {
namespace {

// Most L1 caches can wait for far fewer lines at a time than the L2 cache can. From AMD's Zen 5 on
// they can wait for as many, and prefetches into L2 alone make memory-bound jobs a fifth slower.
bool PrefetchesBestIntoL1() {
#if HWY_ARCH_X86
  constexpr unsigned kZen5 = 0x1A;
  unsigned signature = 0;
  unsigned unused = 0;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") && family >= kZen5;
#else
  return false;
#endif
}

bool& IntoL1() {
  static bool into_l1 = PrefetchesBestIntoL1();
  return into_l1;
}

}  // namespace

void SetPrefetchesIntoL1ForTest() { IntoL1() = true; }

HWY_EXPORT(Target);

int64_t KernelTarget() {
  const int64_t best = HWY_DYNAMIC_DISPATCH(Target)();
  return best == HWY_AVX3_DL && !IntoL1() && (HWY_TARGETS & HWY_AVX3) != 0 ? HWY_AVX3 : best;
}

}  // namespace internal

const char* SimdTarget() { return hwy::TargetName(internal::KernelTarget()); }

}  // namespace adaptpool
#endif
