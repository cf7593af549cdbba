// Puts the kernels of an element type and a reduction into a table.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_TABLE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_TABLE_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_TABLE_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_TABLE_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "adaptpool/dtype.h"
#include "core/cpu/kernels/elements-inl.h"
#include "core/cpu/kernels/finish-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/narrow_gather-inl.h"
#include "core/cpu/kernels/narrow_permute-inl.h"
#include "core/cpu/kernels/narrow_transposed-inl.h"
#include "core/cpu/kernels/ranked-inl.h"
#include "core/cpu/kernels/reduce_kept_rows-inl.h"
#include "core/cpu/kernels/reduce_rows-inl.h"
#include "core/cpu/kernels/reductions-inl.h"
#include "core/cpu/kernels/wide_windows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// What the two passes of a job with few channels need. Those that read lanes may have a reduction
// of their own.
template <template <typename> class Reduction, class Element,
          template <typename> class OfLanes = Reduction>
Kernels PassKernels() {
  using T = typename Element::Lane;
  using R = OfLanes<T>;
  Kernels kernels;
  kernels.lanes = kLanes<T>;
  kernels.lane_bytes = sizeof(T);
  kernels.native = std::is_same_v<Element, Native<T>>;
  kernels.reduce_rows = ReduceRows<Element, Reduction>;
  kernels.wide_of_input = Wide<Element, Reduction>;
  kernels.wide = Wide<Native<T>, OfLanes>;
  if constexpr (std::is_same_v<R, RankedMax<T>>) {
    kernels.transposed_of_input = TransposedRankedInput<Element>;
  } else {
    kernels.transposed_of_input = TransposedElements<Element, R>;
  }
  kernels.transposed = TransposedElements<Native<T>, R>;
  kernels.gather = Gather<R, T>;
  kernels.permute = Permute<R, T>;
  // Narrow integers are cheap to transpose, several to a lane.
  kernels.most_permute_vectors = kMostPermuteVectors<T> / (kHasCompact<Element> ? 2 : 1);
  return kernels;
}

template <template <typename> class Reduction, class Element, class Output = Element>
Kernels KernelsOf() {
  using T = typename Element::Lane;
  using R = Reduction<T>;
  Kernels kernels = PassKernels<Reduction, Element>();
  kernels.reduce_kept_rows = ReduceKeptRows<Element, Reduction>;
  kernels.reduce_rows_of_lanes = ReduceRows<Native<T>, Reduction>;
  if constexpr (R::kIndexed && Element::kSize <= 2) {
    static const Kernels ranked = PassKernels<RankingMax, Ranked<Element>, RankedMax>();
    kernels.ranked = &ranked;
    kernels.split = SplitRanked<Element>;
  }
  if constexpr (kHasCompact<Element> && !R::kIndexed) {
    using Cell = typename Compact<Element>::Cell;
    kernels.compact_bytes = sizeof(typename Cell::Lane);
    kernels.reduce_rows_to_compact = Sweep<Cell, Reduction>;
    kernels.transposed_of_compact = TransposedElements<typename Compact<Element>::Result, R>;
  }
  kernels.merge = MergeBlock<R, T>;
  // A sum of floats is a mean whose divisors are 1.
  constexpr bool kDivides = R::kSums && hwy::IsFloat<T>();
  kernels.store_values = StoreValues<Output, kDivides>;
  if constexpr (kDivides) kernels.divisors = Divisors<T>;
  return kernels;
}

// For reductions that only compare. They read unsigned integers as signed: see Kernels::flip.
template <template <typename> class Reduction>
Kernels ComparingKernels(DType input) {
  if (input == DType::kFloat32) return KernelsOf<Reduction, Native<float>>();
  if (input == DType::kFloat64) return KernelsOf<Reduction, Native<double>>();
  if (input == DType::kFloat16) return KernelsOf<Reduction, Float16>();
  if (input == DType::kBFloat16) return KernelsOf<Reduction, BFloat16>();
  switch (SizeOf(input)) {
    case 1:
      return KernelsOf<Reduction, Widened<int8_t>>();
    case 2:
      return KernelsOf<Reduction, Widened<int16_t>>();
    case 4:
      return KernelsOf<Reduction, Native<int32_t>>();
    default:
      return KernelsOf<Reduction, Native<int64_t>>();
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
