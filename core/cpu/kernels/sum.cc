// The kernels of avg.

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/sum.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <typename T>
Kernels IntegerSumKernels() {
  return KernelsOf<Sum, AsFloat<T>, Native<typename AsFloat<T>::Lane>>();
}

Kernels SumTable(DType input) {
  switch (input) {
    case DType::kFloat32:
      return KernelsOf<Sum, Native<float>>();
    case DType::kFloat64:
      return KernelsOf<Sum, Native<double>>();
    case DType::kFloat16:
      return KernelsOf<Sum, Float16>();
    case DType::kBFloat16:
      return KernelsOf<Sum, BFloat16>();
    case DType::kInt8:
      return IntegerSumKernels<int8_t>();
    case DType::kInt16:
      return IntegerSumKernels<int16_t>();
    case DType::kInt32:
      return IntegerSumKernels<int32_t>();
    case DType::kInt64:
      return IntegerSumKernels<int64_t>();
    case DType::kUInt8:
      return IntegerSumKernels<uint8_t>();
    case DType::kUInt16:
      return IntegerSumKernels<uint16_t>();
    case DType::kUInt32:
      return IntegerSumKernels<uint32_t>();
    case DType::kUInt64:
      break;
  }
  return IntegerSumKernels<uint64_t>();
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(SumTable);

Kernels SumKernels(DType input) { return HWY_DYNAMIC_DISPATCH(SumTable)(input); }

}  // namespace adaptpool::internal
#endif
