#ifndef ADAPTPOOL_CORE_CPU_KERNELS_SELECT_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_SELECT_H_

#include "adaptpool/dtype.h"
#include "adaptpool/spec.h"
#include "core/cpu/kernels/kernels.h"

namespace adaptpool::internal {

// Apart from kernels.h, so that a change to Spec does not recompile the kernels.
Kernels SelectKernels(DType input, const Spec& spec);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_SELECT_H_
