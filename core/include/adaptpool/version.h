#ifndef ADAPTPOOL_VERSION_H_
#define ADAPTPOOL_VERSION_H_

namespace adaptpool {

// The release, such as "0.3.0".
const char* Version();

// The instruction set that the kernels use on this machine, by Highway's name for it: "AVX2",
// "AVX3" or "AVX3_DL" (both AVX-512), "NEON" and so on.
const char* SimdTarget();

}  // namespace adaptpool

#endif  // ADAPTPOOL_VERSION_H_
