// Chooses the instruction sets that the kernels are compiled for. Include it before Highway.
//
// Each target costs a full compilation of the kernels, so those that add nothing for this code are
// left out, as are those whose vectors have no fixed size. What remains is AVX-512, AVX2, SSE4,
// NEON and the portable fallback.
//
// AVX-512 is compiled twice, because the cache that a prefetch fills is part of the instruction.
// The AVX3_DL kernels fill the L1 cache, and run only on CPUs where that is the quicker.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_TARGETS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_TARGETS_H_

#include <cstdint>

#ifndef HWY_DISABLED_TARGETS
#define HWY_WANT_AVX3_DL
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#endif

#include "hwy/detect_targets.h"

namespace adaptpool::internal {

// The Highway target whose kernels run on this machine.
int64_t KernelTarget();

// The kinds of CPU that want memory read in different ways. The choice cannot change a result.
enum class Cpu : uint8_t { kIntel, kZen5OrLater, kOther };

Cpu ThisCpu();

// Lets tests take every path that the machine has the instructions for.
void SetCpuForTest(Cpu cpu);

}  // namespace adaptpool::internal

// HWY_DYNAMIC_DISPATCH, for KernelTarget.
#if HWY_TARGETS & HWY_AVX3
#define ADAPTPOOL_DISPATCH(function) \
  (KernelTarget() == HWY_AVX3 ? N_AVX3::function : HWY_DYNAMIC_DISPATCH(function))
#else
#define ADAPTPOOL_DISPATCH(function) HWY_DYNAMIC_DISPATCH(function)
#endif

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_TARGETS_H_
