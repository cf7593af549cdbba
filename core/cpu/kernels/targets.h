// Chooses the instruction sets that the kernels are compiled for. Include it before Highway.
//
// Each target costs a full compilation of the kernels, so those that add nothing for this code are
// left out, as are those whose vectors have no fixed size. What remains is AVX-512, AVX2, SSE4,
// NEON and the portable fallback.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_TARGETS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_TARGETS_H_

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#endif

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_TARGETS_H_
