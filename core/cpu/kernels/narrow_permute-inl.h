// Reduces windows that lie close together: see PermuteArgs. It takes a window's cells in the same
// order as the kernel of narrow_transposed-inl.h.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PERMUTE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PERMUTE_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PERMUTE_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PERMUTE_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Only AVX-512 picks lanes from two vectors at once.
inline constexpr bool kPicksFromTwo = HWY_TARGET == HWY_AVX3;

// Picking from more is slower than transposing, which costs less the fewer lanes there are.
template <typename T>
inline constexpr int64_t kMostPermuteVectors = kPicksFromTwo ? 4 : kLanes<T> / 4;

// The lanes with these numbers, of vectors whose lanes are numbered through. A number past the end
// gives some lane or other.
template <typename T, int64_t kCount, int64_t kFirst = 0>
HWY_INLINE Vec<T> PickLanes(const Vec<T>* vectors, IndexVec<T> numbers) {
  const Tag<T> d;
  if constexpr (kCount > (kPicksFromTwo ? 2 : 1)) {
    constexpr int64_t kLow = kPicksFromTwo ? 2 : 1;
    const auto is_high = hn::Gt(numbers, SetIndex<T>((kFirst + kLow) * kLanes<T> - 1));
    return hn::IfThenElse(hn::RebindMask(d, is_high),
                          PickLanes<T, kCount - kLow, kFirst + kLow>(vectors, numbers),
                          PickLanes<T, kLow, kFirst>(vectors, numbers));
  } else {
#if HWY_TARGET == HWY_AVX3
    // These instructions read only the low bits of a number, so it needs no mask.
    const hn::Indices512<T> lanes = {numbers.raw};
    if constexpr (kCount == 2)
      return hn::TwoTablesLookupLanes(d, vectors[kFirst], vectors[kFirst + 1], lanes);
#else
    const auto lanes = hn::IndicesFromVec(d, hn::And(numbers, SetIndex<T>(kLanes<T> - 1)));
#endif
    return hn::TableLookupLanes(vectors[kFirst], lanes);
  }
}

// Makes one vector of results in any row of lanes.
template <class R, typename T, bool kSecondPass, int64_t kVectors>
class Picker {
 public:
  // For the results from `first` on, whose cells are loaded from `column` on.
  HWY_INLINE Picker(const ResultWindows& windows, int64_t first, int64_t column, int64_t terms)
      : terms_(terms) {
    const auto end = LoadInt32<I>(windows.spans.ends + first);
    lanes_[0] = hn::Sub(LoadInt32<I>(windows.offsets + first), SetIndex<T>(column));
    auto position = positions_[0] = LoadInt32<I>(windows.spans.starts + first);
    ADAPTPOOL_UNROLL
    for (int64_t term = 1; term < kTerms; ++term) {
      lanes_[term] = hn::Add(lanes_[term - 1], SetIndex<T>(windows.channels * windows.dilation));
      position = hn::Add(position, SetIndex<T>(windows.dilation));
      inside_[term] = hn::Lt(position, end);
      positions_[term] = hn::IfThenElseZero(inside_[term], position);
    }
  }

  HWY_INLINE Partial<T> ReduceRow(const Source& source, int64_t offset) const {
    Vec<T> values[kVectors];
    Vec<I> indices[kVectors];
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kVectors; ++i, offset += kVectorBytes<T>) {
      values[i] = LoadBytes(Tag<T>(), source.values + offset);
      if constexpr (kSecondPass) {
        indices[i] = LoadBytes(Tag<I>(), source.indices + offset);
      } else if constexpr (!R::kSums) {
        values[i] = hn::Xor(values[i], SetBits<T>(source.flip));
      }
    }
    const Feeder<R, T, kSecondPass> feeder(0);
    Partial<T> partial;
    ADAPTPOOL_UNROLL
    for (int64_t term = 0; term < kTerms; ++term) {
      if (term > 0 && term == terms_) break;
      Partial<T> cell = {PickLanes<T, kVectors>(values, lanes_[term]), positions_[term]};
      if constexpr (kSecondPass) {
        cell.index = hn::Add(cell.index, PickLanes<I, kVectors>(indices, lanes_[term]));
      }
      if (term == 0) {
        partial = feeder.First(cell.value, cell.index);
      } else if constexpr (R::kSums) {
        partial = Select(inside_[term], R::Next(partial, cell), partial);
      } else {
        const Partial<T> kept = Select(inside_[term], cell, feeder.Start(cell.index));
        partial = feeder.Feed(partial, kept.value, kept.index);
      }
    }
    return partial;
  }

 private:
  using I = Index<T>;

  static constexpr int64_t kTerms = kVectors + kSparePermuteTerms;

  int64_t terms_;
  Vec<I> lanes_[kTerms];
  Vec<I> positions_[kTerms];
  hn::Mask<Tag<I>> inside_[kTerms];
};

// Makes the same vector of results in row after row, since a picker takes a while to set up.
template <class R, typename T, bool kSecondPass, int64_t kVectors>
HWY_NOINLINE void PickRows(const PermuteArgs& in_memory) {
  const PermuteArgs args = in_memory;
  const int64_t results = args.windows.spans.count;
  const int64_t terms = args.windows.most_terms();
  const int64_t last = std::max<int64_t>(results - kLanes<T>, 0);
  for (int64_t i = 0;; i = std::min(i + kLanes<T>, last)) {
    const int64_t column = args.windows.FirstPosition(i) * args.windows.channels;
    const Picker<R, T, kSecondPass, kVectors> picker(args.windows, i, column, terms);
    int64_t offset = column * kBytes<T>;
    Partials out = args.out + i * kBytes<T>;
    for (int64_t rows = args.rows; rows > 0; --rows) {
      Prefetch<kVectors * kVectorBytes<T>>(args.source.values + offset,
                                           args.source.prefetch_distance);
      StorePartial<R::kIndexed>(picker.ReduceRow(args.source, offset), out);
      offset += args.row_bytes;
      out = out + results * kBytes<T>;
    }
    if (i == last) break;
  }
}

template <class R, typename T, int64_t kVectors = 1>
void Permute(const PermuteArgs& args) {
  static_assert(kVectors * kVectorBytes<T> <= kSlackBytes);
  if constexpr (kVectors < kMostPermuteVectors<T>) {
    if (args.vectors > kVectors) return Permute<R, T, kVectors + 1>(args);
  }
  if constexpr (R::kIndexed && kVectors <= kMostSecondPassVectors) {
    if (args.source.indices != nullptr) return PickRows<R, T, true, kVectors>(args);
  }
  PickRows<R, T, false, kVectors>(args);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
