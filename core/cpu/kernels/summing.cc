// The kernels of output dtypes, area windows and weights.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/cpu/kernels/summing_kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/summing.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/finish-inl.h"
#include "core/cpu/kernels/reduce_kept_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <typename T>
using HalfTag = hn::Rebind<T, Tag<double>>;

// An element whose own lanes are floats, in doubles.
template <class Element>
struct InDoubles {
  using Lane = double;
  static constexpr int64_t kSize = Element::kSize;

  static HWY_INLINE Vec<double> Load(const std::byte* from) {
    const HalfTag<uint32_t> d;
    auto top = hn::Zero(d);
    if constexpr (kSize == 4) {
      top = LoadBytes(d, from);
    } else {
      const auto bits = LoadBytes(HalfTag<hwy::UnsignedFromSize<kSize>>(), from);
      top = hn::ShiftLeft<32 - 8 * kSize>(hn::PromoteTo(d, bits));
    }
    const auto floats = Element::Top(hn::ZeroExtendResizeBitCast(Tag<int32_t>(), d, top));
    return hn::PromoteTo(Tag<double>(), hn::ResizeBitCast(HalfTag<float>(), floats));
  }
};

// Means in lanes of `T`, as a float element.
template <class Element, typename T>
struct FloatOutput {
  using Lane = T;
  static constexpr int64_t kSize = Element::kSize;

  // A divisor below 1 could round the mean of the largest floats past them.
  static HWY_INLINE Vec<T> Fitted(Vec<T> mean, Vec<T> sum, T /*avoided*/) {
    const auto most = hn::Set(Tag<T>(), std::numeric_limits<T>::max());
    return hn::IfThenElse(hn::IsFinite(sum), hn::Clamp(mean, hn::Neg(most), most), mean);
  }

  static HWY_INLINE void Store(Vec<T> v, std::byte* to) {
    if constexpr (std::is_same_v<T, typename Element::Lane>) {
      Element::Store(v, to);
    } else {
      std::byte elements[kVectorBytes<float>];
      const HalfTag<float> d;
      auto floats = hn::DemoteTo(d, v);
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
      // There it turns inf into a number.
      for (int64_t i = 0; i < kLanes<T>; ++i)
        floats = hn::InsertLane(floats, i, static_cast<float>(hn::ExtractLane(v, i)));
#endif
      Element::Store(hn::ZeroExtendResizeBitCast(Tag<float>(), d, floats), elements);
      std::memcpy(to, elements, kLanes<T> * kSize);
    }
  }
};

// Likewise as an integer.
template <typename Integer, typename T>
struct RoundedOutput {
  using Lane = T;
  static constexpr int64_t kSize = sizeof(Integer);

  static HWY_INLINE Vec<T> Fitted(Vec<T> mean, Vec<T> /*sum*/, T avoided) {
    const Tag<T> d;
    const auto nearest = hn::Round(mean);
    if (std::isnan(avoided)) return nearest;
    const auto step = hn::IfThenElse(hn::Lt(mean, nearest), hn::Set(d, -1), hn::Set(d, 1));
    return hn::MaskedAddOr(nearest, hn::Eq(nearest, hn::Set(d, avoided)), nearest, step);
  }

  static HWY_INLINE void Store(Vec<T> v, std::byte* to) {
    const hn::Rebind<Integer, Tag<T>> d;
    if constexpr (sizeof(T) == sizeof(float)) {
      StoreBytes(hn::DemoteTo(d, hn::ConvertInRangeTo(Tag<int32_t>(), v)), d, to);
    } else if constexpr (kSize == 4) {
      StoreBytes(hn::DemoteTo(d, v), d, to);
    } else {
      StoreBytes(hn::DemoteTo(d, hn::DemoteTo(HalfTag<int32_t>(), v)), d, to);
    }
  }
};

template <typename Integer, typename Wide>
HWY_INLINE Integer ExactMean(Wide sum, Wide divisor, long double avoided) {
  const Wide rest = sum % divisor;
  const Wide floor = sum / divisor - (rest < 0 ? 1 : 0);
  const bool up = 2 * (rest < 0 ? rest + divisor : rest) + (floor & 1) > divisor;
  const auto mean = static_cast<Integer>(floor + (up ? 1 : 0));
  return mean == avoided ? static_cast<Integer>(floor + (up ? 0 : 1)) : mean;
}

template <typename Integer>
void StoreExactMeans(const StoreArgs& args) {
  __extension__ using Wide = __int128;
  for (int64_t i = 0; i < args.count; ++i) {
    const int64_t wrapped = reinterpret_cast<const int64_t*>(args.lanes)[i];
    const double rough = reinterpret_cast<const double*>(args.extra_sums)[i];
    // A window with no cell is written over, and counted padding may be of any size.
    const double divisor =
        std::clamp(reinterpret_cast<const double*>(args.column_sizes)[i], 1.0, 0x1p120);
    Integer mean = 0;
    if (std::abs(rough) < 0x1p61 && divisor < 0x1p61) {
      mean = ExactMean<Integer>(wrapped, static_cast<int64_t>(divisor), args.avoided);
    } else {
      const int64_t wraps = std::llrint((rough - static_cast<double>(wrapped)) * 0x1p-64);
      mean = ExactMean<Integer>(wraps * (Wide{1} << 64) + wrapped, static_cast<Wide>(divisor),
                                args.avoided);
    }
    std::memcpy(args.out.bytes + i * sizeof(mean), &mean, sizeof(mean));
  }
}

template <class Element>
void ReduceWeighedRows(const RowArgs& args, const KeptArgs& kept) {
  if ((kept.mask != nullptr && !kept.masks_terms) || kept.ignored != BitRange() ||
      kept.weighs_cells) {
    KeptRowReducer<Element, Sum, ElementTest::kAny, true>::Reduce(args, kept);
  } else {
    KeptRowReducer<Element, Sum, ElementTest::kNone, true>::Reduce(args, kept);
  }
}

// The lanes of `row` at a vector of offsets. Where an axis grows, or hardly shrinks, they lie
// within two vectors, and a permute is several times as quick as a gather.
template <typename T>
HWY_INLINE Vec<T> Pick(const std::byte* row, const int32_t* offsets, int64_t channels) {
  const Tag<T> d;
  const Tag<hwy::MakeUnsigned<T>> du;
  const auto all = LoadInt32<Index<T>>(offsets);
  const int64_t first = std::max<int64_t>(offsets[0] - channels + 1, 0);
  const auto near = hn::Sub(all, SetIndex<T>(first));
  if (kLanes<T> < 4 || !hn::AllTrue(du, hn::Lt(hn::BitCast(du, near), hn::Set(du, 2 * kLanes<T>))))
    return hn::GatherIndex(d, reinterpret_cast<const T*>(row), all);
  row += first * kBytes<T>;
  return hn::TwoTablesLookupLanes(d, LoadBytes(d, row), LoadBytes(d, row + kVectorBytes<T>),
                                  hn::IndicesFromVec(d, near));
}

template <typename T>
void TakeEdges(const Edges& in_memory, std::byte* row, std::byte* sums) {
  const Tag<T> d;
  const Edges edges = in_memory;
  for (int64_t i = 0; i < edges.results; i += kLanes<T>) {
    Vec<T> parts[2];
    ADAPTPOOL_UNROLL
    for (int side = 0; side < 2; ++side) {
      const auto cells = Pick<T>(row, edges.offsets[side] + i, edges.channels);
      const auto share = LoadBytes(d, edges.shares[side] + i * kBytes<T>);
      // A lone cell has no second share, and may be inf.
      parts[side] = hn::IfThenZeroElse(hn::Eq(share, hn::Zero(d)), hn::Mul(cells, share));
    }
    StoreBytes(hn::Add(parts[0], parts[1]), d, sums + i * kBytes<T>);
  }
  for (int64_t at = 0; edges.inside != nullptr && at < edges.columns * kBytes<T>;
       at += kVectorBytes<T>)
    StoreBytes(hn::And(LoadBytes(d, row + at), LoadBytes(d, edges.inside + at)), d, row + at);
}

template <typename T>
void AddEdges(const Edges& edges, const std::byte* sums, std::byte* results) {
  const Tag<T> d;
  const auto whole = hn::Set(d, static_cast<T>(edges.whole_share));
  for (int64_t left = edges.results; left > 0; left -= kLanes<T>) {
    const auto inner = LoadBytes(d, results);
    const auto total = hn::Add(hn::Mul(inner, whole), LoadBytes(d, sums));
    StoreBytes(left >= kLanes<T> ? total : hn::IfThenElse(hn::FirstN(d, left), total, inner), d,
               results);
    sums += kVectorBytes<T>;
    results += kVectorBytes<T>;
  }
}

template <class Element>
auto* WeighedRowsOf(DType lanes) {
  if constexpr (std::is_same_v<typename Element::Lane, float>) {
    if (lanes != DType::kFloat32) return ReduceWeighedRows<InDoubles<Element>>;
  }
  return ReduceWeighedRows<Element>;
}

template <class Element>
auto* StoreOf(DType lanes) {
  if constexpr (requires { typename Element::Integer; }) {
    using Integer = typename Element::Integer;
    if constexpr (sizeof(Integer) <= 2) {
      if (lanes == DType::kFloat32) return StoreValues<RoundedOutput<Integer, float>, true>;
    }
    if constexpr (sizeof(Integer) <= 4) {
      if (lanes == DType::kFloat64) return StoreValues<RoundedOutput<Integer, double>, true>;
    }
    return StoreExactMeans<Integer>;
  } else {
    if constexpr (std::is_same_v<typename Element::Lane, float>) {
      if (lanes == DType::kFloat32) return StoreValues<FloatOutput<Element, float>, true>;
    }
    return StoreValues<FloatOutput<Element, double>, true>;
  }
}

SummingKernels SummingTable(DType input, DType lanes, DType output) {
  const bool narrow = lanes == DType::kFloat32;
  return {VisitSummed(input, [&]<class Element>(Element) { return WeighedRowsOf<Element>(lanes); }),
          narrow ? TakeEdges<float> : TakeEdges<double>,
          narrow ? AddEdges<float> : AddEdges<double>,
          VisitSummed(output, [&]<class Element>(Element) { return StoreOf<Element>(lanes); })};
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(SummingTable);

SummingKernels SummingKernelsOf(DType input, DType lanes, DType output) {
  return HWY_DYNAMIC_DISPATCH(SummingTable)(input, lanes, output);
}

}  // namespace adaptpool::internal
#endif
