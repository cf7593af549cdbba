// The kernels of avg and sum.

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/sum.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <typename T>
Kernels IntegerMeanKernels() {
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
      return IntegerMeanKernels<int8_t>();
    case DType::kInt16:
      return IntegerMeanKernels<int16_t>();
    case DType::kInt32:
      return IntegerMeanKernels<int32_t>();
    case DType::kInt64:
      return IntegerMeanKernels<int64_t>();
    case DType::kUInt8:
      return IntegerMeanKernels<uint8_t>();
    case DType::kUInt16:
      return IntegerMeanKernels<uint16_t>();
    case DType::kUInt32:
      return IntegerMeanKernels<uint32_t>();
    case DType::kUInt64:
      break;
  }
  return IntegerMeanKernels<uint64_t>();
}

template <typename Signed>
auto* KeptIntegerRows(DType input) {
  return IsUnsigned(input) ? ReduceKeptRows<Extended<std::make_unsigned_t<Signed>, int64_t>, Sum>
                           : ReduceKeptRows<Extended<Signed, int64_t>, Sum>;
}

// Sums wrap alike, signed or not.
Kernels IntegerSumTable(DType input) {
  Kernels kernels = KernelsOf<Sum, Native<int64_t>>();
  if (SizeOf(input) == 1) kernels.reduce_kept_rows = KeptIntegerRows<int8_t>(input);
  if (SizeOf(input) == 2) kernels.reduce_kept_rows = KeptIntegerRows<int16_t>(input);
  if (SizeOf(input) == 4) kernels.reduce_kept_rows = KeptIntegerRows<int32_t>(input);
  return kernels;
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(SumTable);
HWY_EXPORT(IntegerSumTable);

Kernels IntegerSumKernels(DType input) { return HWY_DYNAMIC_DISPATCH(IntegerSumTable)(input); }

Kernels SumKernels(DType input) { return HWY_DYNAMIC_DISPATCH(SumTable)(input); }

}  // namespace adaptpool::internal
#endif
