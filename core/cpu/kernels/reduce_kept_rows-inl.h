// Reduces whole rows of one item, element by element, leaving some cells out: see KeptArgs.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_KEPT_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_KEPT_ROWS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_KEPT_ROWS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_REDUCE_KEPT_ROWS_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/elements-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// What decides on each element of a term that is kept.
enum class ElementTest : uint8_t { kNone, kValue, kValueAndMask, kAny };

template <class Element, template <typename> class Reduction, ElementTest kTest,
          bool kWeighs = false>
class KeptRowReducer {
 public:
  static HWY_NOINLINE void Reduce(const RowArgs& args, const KeptArgs& kept) {
    KeptRowReducer reducer(args, kept);
    for (int64_t row = 0; row < args.rows; ++row) {
      const int32_t* term = args.windows.positions + args.windows.bounds[args.first_window + row];
      const int32_t* const last =
          args.windows.positions + args.windows.bounds[args.first_window + row + 1];
      const int64_t offset = row * args.out_row_bytes;
      for (bool first = true; first || term != last; first = false) {
        for (reducer.count_ = 0; term != last && reducer.count_ < kKeptSweepTerms; ++term) {
          reducer.terms_[reducer.count_] = *term;
          bool keeps = !kept.masks_terms || kept.mask[*term] != std::byte{0};
          if constexpr (kWeighs) {
            reducer.weights_[reducer.count_] = (*kept.weigh)(term, reducer.count_);
            keeps &= reducer.weights_[reducer.count_].factor > 0;
          }
          reducer.count_ += keeps ? 1 : 0;
        }
        reducer.Sweep(first, args.columns, args.out, offset);
      }
    }
  }

 private:
  using T = typename Element::Lane;
  using I = Index<T>;
  using Count = hwy::MakeFloat<T>;
  using R = Reduction<T>;
  using Bits = Extended<hwy::UnsignedFromSize<Element::kSize>, I>;

  // What leaves registers to spare.
  static constexpr int64_t kGroupVectors = R::kIndexed ? 2 : 4;
  // Past every position, so that in a second pass a result with no cell loses every tie.
  static constexpr int64_t kNoPosition = 1 << 29;
  static constexpr uint64_t kSignBit = uint64_t{1} << (8 * sizeof(T) - 1);

  // BitRange::Holds compares without a sign. Adding the sign bit to both sides does the same with
  // one.
  HWY_INLINE KeptRowReducer(const RowArgs& args, const KeptArgs& kept)
      : feeder_(args.source.flip),
        tested_(SetBits<I>(kept.ignored.tested)),
        bias_(SetBits<I>(kSignBit - kept.ignored.first)),
        limit_(SetBits<I>(kSignBit + kept.ignored.last - kept.ignored.first)),
        source_(args.source),
        kept_(kept),
        position_bytes_(args.position_bytes) {}

  HWY_INLINE void Sweep(bool first, int64_t columns, Partials out, int64_t offset) {
    // As in reduce_rows, what follows rows that lie close together is prefetched in order.
    const int32_t last = terms_[count_ > 0 ? count_ - 1 : 0];
    const bool close =
        (last - terms_[0]) * position_bytes_ <= 2 * count_ * columns * Element::kSize;
    sweep_end_ = close && count_ > 0 ? source_.values + last * position_bytes_ : nullptr;
    int64_t column = 0;
    for (; column + kGroupVectors * kLanes<T> <= columns; column += kGroupVectors * kLanes<T>) {
      ReduceGroup<kGroupVectors>(first, column, out, offset);
    }
    for (; column < columns; column += kLanes<T>) ReduceGroup<1>(first, column, out, offset);
  }

  // Only a lone vector may reach past the end of its row.
  template <int64_t kVectors>
  HWY_INLINE void ReduceGroup(bool first, int64_t column, Partials out, int64_t offset) const {
    const Tag<I> di;
    const Tag<Count> dc;
    offset += column * kBytes<T>;
    Partial<T> partials[kVectors];
    Vec<T> weight_sums[kVectors];
    Vec<I> taken[kVectors];
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kVectors; ++i) {
      partials[i] = first || R::kSums
                        ? R::Start(SetIndex<T>(kNoPosition))
                        : LoadPartial<R::kIndexed, T>(out + (offset + i * kVectorBytes<T>));
      weight_sums[i] = hn::Zero(Tag<T>());
      taken[i] = SetIndex<T>(kTest == ElementTest::kNone ? count_ : 0);
    }
    for (int64_t t = 0; t < count_; ++t) {
      const std::byte* row = source_.values + terms_[t] * position_bytes_ + column * Element::kSize;
      constexpr int64_t kRead = kVectors * kLanes<T> * Element::kSize;
      const int64_t swept =
          sweep_end_ != nullptr ? column * Element::kSize * count_ + t * kRead : 0;
      Prefetch<kRead>(sweep_end_ != nullptr ? sweep_end_ : row, source_.prefetch_distance + swept);
      if constexpr (kVectors == 1) row = source_.tail->Redirect(row);
      const auto position = SetIndex<T>(terms_[t]);
      ADAPTPOOL_UNROLL
      for (int64_t i = 0; i < kVectors; ++i, row += kLanes<T> * Element::kSize) {
        auto keeps = kTest == ElementTest::kNone
                         ? hn::FirstN(di, kLanes<T>)
                         : hn::Gt(hn::Add(hn::And(Bits::Load(row), tested_), bias_), limit_);
        if (kTest == ElementTest::kValueAndMask ||
            (kTest == ElementTest::kAny && kept_.mask != nullptr && !kept_.masks_terms)) {
          const std::byte* entries =
              kept_.mask + terms_[t] * kept_.mask_position_bytes + column + i * kLanes<T>;
          if constexpr (kVectors == 1) entries = kept_.mask_tail->Redirect(entries);
          keeps = hn::And(keeps, hn::Gt(Extended<uint8_t, I>::Load(entries), hn::Zero(di)));
        }
        Vec<T> value = Element::Load(row);
        if constexpr (kWeighs) {
          Vec<T> weight = hn::Set(Tag<T>(), static_cast<T>(weights_[t].factor));
          if (kTest == ElementTest::kAny && kept_.weighs_cells) {
            const Vec<T> own = CellWeights(weights_[t].of_cells, column + i * kLanes<T>);
            keeps = hn::And(keeps, hn::RebindMask(di, hn::Gt(own, hn::Zero(Tag<T>()))));
            weight = hn::Mul(weight, own);
          }
          value = hn::Mul(value, weight);
          weight_sums[i] = Take({weight_sums[i], position}, keeps, weight, position).value;
        }
        partials[i] = Take(partials[i], keeps, value, position);
        if (kTest != ElementTest::kNone) taken[i] = hn::Sub(taken[i], hn::VecFromMask(di, keeps));
      }
    }
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kVectors; ++i, offset += kVectorBytes<T>) {
      Store(first, partials[i], out + offset);
      if (kWeighs && kept_.weight_sums.values != nullptr)
        Store(first, {weight_sums[i], hn::Zero(di)}, kept_.weight_sums + offset);
      if (kWeighs && kept_.counts == nullptr) continue;
      const auto count = SmallToFloat(taken[i]);
      StoreBytes(first ? count : hn::Add(count, LoadBytes(dc, kept_.counts + offset)), dc,
                 kept_.counts + offset);
    }
  }

  static HWY_INLINE void Store(bool first, Partial<T> partial, Partials out) {
    if (R::kSums && !first) partial = R::Accumulate(LoadPartial<true, T>(out), partial);
    StorePartial<R::kIndexed || R::kSums>(partial, out);
  }

  HWY_INLINE Vec<T> CellWeights(const std::byte* weights, int64_t column) const {
    if constexpr (sizeof(T) == sizeof(double)) {
      if (kept_.float32_weights)
        return hn::PromoteTo(
            Tag<T>(), LoadBytes(hn::Rebind<float, Tag<T>>(), weights + column * kBytes<float>));
    }
    return LoadBytes(Tag<T>(), weights + column * kBytes<T>);
  }

  HWY_INLINE Partial<T> Take(Partial<T> partial, hn::Mask<Tag<I>> keeps, Vec<T> value,
                             Vec<I> position) const {
    if constexpr (R::kSums) {
      // With IfThenElseZero, GCC 12 crashes on AVX-512's masked widening of bytes.
      const auto kept_bits = hn::BitCast(Tag<T>(), hn::VecFromMask(Tag<I>(), keeps));
      if (kTest != ElementTest::kNone) value = hn::And(value, kept_bits);
      return feeder_.Feed(partial, value, position);
    } else {
      Partial<T> fed = feeder_.Feed(partial, value, position);
      // The first cell that is kept stands, even if it only equals the least value.
      if constexpr (R::kIndexed) {
        fed.index =
            hn::IfThenElse(hn::Eq(fed.index, SetIndex<T>(kNoPosition)), position, fed.index);
      }
      return kTest == ElementTest::kNone ? fed : Select(keeps, fed, partial);
    }
  }

  // AVX2 has no quick conversion of 64-bit integers. Here they fill in a mantissa instead.
  static HWY_INLINE Vec<Count> SmallToFloat(Vec<I> small) {
    const Tag<Count> d;
    const auto unit_step = hn::Set(d, hwy::MantissaEnd<Count>());
    return hn::Sub(hn::Or(hn::BitCast(d, small), unit_step), unit_step);
  }

  Feeder<R, T, false> feeder_;
  Vec<I> tested_;
  Vec<I> bias_;
  Vec<I> limit_;
  Source source_;
  KeptArgs kept_;
  int64_t position_bytes_;
  int32_t terms_[kKeptSweepTerms] = {};  // Of a sweep.
  TermWeights weights_[kWeighs ? kKeptSweepTerms : 1];
  int64_t count_ = 0;
  const std::byte* sweep_end_ = nullptr;
};

template <class Element, template <typename> class Reduction>
void ReduceKeptRows(const RowArgs& args, const KeptArgs& kept) {
  if (kept.mask != nullptr && !kept.masks_terms) {
    KeptRowReducer<Element, Reduction, ElementTest::kValueAndMask>::Reduce(args, kept);
  } else if (kept.ignored != BitRange()) {
    KeptRowReducer<Element, Reduction, ElementTest::kValue>::Reduce(args, kept);
  } else {
    KeptRowReducer<Element, Reduction, ElementTest::kNone>::Reduce(args, kept);
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
