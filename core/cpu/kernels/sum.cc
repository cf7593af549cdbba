// The kernels of avg and sum.

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/sum.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

Kernels SumTable(DType input) {
  return VisitSummed(input, []<class Element>(Element) {
    if constexpr (requires { typename Element::Integer; }) {
      return KernelsOf<Sum, Element, Native<typename Element::Lane>>();
    } else {
      return KernelsOf<Sum, Element>();
    }
  });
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
