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
#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace adaptpool {
namespace internal {
namespace {

Cpu DetectCpu() {
#if HWY_ARCH_X86
  constexpr unsigned kZen5 = 0x1A;
  unsigned signature = 0;
  unsigned unused = 0;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const unsigned family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
  __builtin_cpu_init();
  if (__builtin_cpu_is("intel")) return Cpu::kIntel;
  if (__builtin_cpu_is("amd") && family >= kZen5) return Cpu::kZen5OrLater;
#endif
  return Cpu::kOther;
}

Cpu& KnownCpu() {
  static Cpu cpu = DetectCpu();
  return cpu;
}

}  // namespace

void FinishStreaming() { hwy::FlushStream(); }

Cpu ThisCpu() { return KnownCpu(); }

void SetCpuForTest(Cpu cpu) { KnownCpu() = cpu; }

HWY_EXPORT(Target);

// Zen 4's L1 cache can wait for far fewer lines at a time than its L2 cache can. On Zen 5 and on
// Ice Lake, prefetches into L2 alone make memory-bound jobs up to a fifth slower.
int64_t KernelTarget() {
  const int64_t best = HWY_DYNAMIC_DISPATCH(Target)();
  const bool into_l2 = ThisCpu() == Cpu::kOther && (HWY_TARGETS & HWY_AVX3) != 0;
  return best == HWY_AVX3_DL && into_l2 ? HWY_AVX3 : best;
}

}  // namespace internal

const char* SimdTarget() { return hwy::TargetName(internal::KernelTarget()); }

}  // namespace adaptpool
#endif
