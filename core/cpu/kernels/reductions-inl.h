// The reductions. Each is a policy over vectors of partial results:
//
//   Start(index)    the result of no cells; `index` stands if no cell beats it
//   First(cell)     a quicker way to Next(Start(cell.index), cell)
//   Next(a, cell)   takes in a cell that comes after all of a's in row-major order
//   Accumulate(a, b)     the same for a partial result, losing no accuracy however often it is done
//   Merge(a, b)     joins two partial results whose cells are in no particular order
//
//
// It may also have Marked(value, flip, index), which takes the flip's place as a cell is loaded.
// With kTakesPositions it reads the index of a cell, and with kIndexed its results have one.
// With kSums it rounds, and takes no flip. Dividing is left to the step that stores it.
// There is no min: Source::flip makes it a max.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_REDUCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_REDUCTIONS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_REDUCTIONS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_REDUCTIONS_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <limits>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Whether hn::Min and hn::Max give their second operand on a tie or a NaN.
inline constexpr bool kSecondOperandWins = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3;

// A vector of Partials. The compiler drops `index` where it is not used.
template <typename T>
struct Partial {
  // GCC compiles an implicit constructor without this target's instructions, which fails on NEON.
  HWY_INLINE Partial() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE Partial(Vec<T> its_value, IndexVec<T> its_index)
      : value(its_value), index(its_index) {}

  Vec<T> value;
  IndexVec<T> index;
};

template <typename T, class Mask>
HWY_INLINE Partial<T> Select(Mask mask, Partial<T> yes, Partial<T> no) {
  return {hn::IfThenElse(hn::RebindMask(Tag<T>(), mask), yes.value, no.value),
          hn::IfThenElse(hn::RebindMask(Tag<Index<T>>(), mask), yes.index, no.index)};
}

template <bool kWithIndex, typename T>
HWY_INLINE Partial<T> LoadPartial(Partials from) {
  const Tag<Index<T>> di;
  return {LoadBytes(Tag<T>(), from.values),
          kWithIndex ? LoadBytes(di, from.indices) : hn::Zero(di)};
}

template <bool kWithIndex, typename T>
HWY_INLINE void StorePartial(Partial<T> partial, Partials to) {
  StoreBytes(partial.value, Tag<T>(), to.values);
  if constexpr (kWithIndex) StoreBytes(partial.index, Tag<Index<T>>(), to.indices);
}

// `index` holds the bits of the rounding error that Accumulate has yet to add. A sum of zeros may
// have either sign, until it is stored.
template <typename T>
struct Sum {
  static constexpr bool kSums = true;
  static constexpr bool kIndexed = false;
  static constexpr bool kTakesPositions = false;

  static HWY_INLINE Partial<T> Start(IndexVec<T> /*index*/) {
    return {hn::Zero(Tag<T>()), hn::Zero(Tag<Index<T>>())};
  }
  static HWY_INLINE Partial<T> First(Partial<T> cell) {
    return {cell.value, hn::Zero(Tag<Index<T>>())};
  }
  static HWY_INLINE Partial<T> Next(Partial<T> a, Partial<T> cell) {
    return {hn::Add(a.value, cell.value), a.index};
  }
  // Kahan's summation. The error is dropped once the sum is inf, or it would turn that into NaN.
  static HWY_INLINE Partial<T> Accumulate(Partial<T> a, Partial<T> b) {
    if constexpr (hwy::IsFloat<T>()) {
      const auto addend = hn::Add(b.value, hn::BitCast(Tag<T>(), a.index));
      const auto sum = hn::Add(a.value, addend);
      const auto error = hn::Add(hn::Sub(a.value, sum), addend);
      return {sum, hn::BitCast(Tag<Index<T>>(), hn::IfThenElseZero(hn::IsFinite(error), error))};
    } else {
      return Next(a, b);
    }
  }
  static HWY_INLINE Partial<T> Merge(Partial<T> a, Partial<T> b) { return Next(a, b); }
};

// The first of equal values wins, but the last NaN.
template <typename T>
struct ArgMax {
  static constexpr bool kSums = false;
  static constexpr bool kIndexed = true;
  static constexpr bool kTakesPositions = true;

  static HWY_INLINE Partial<T> Start(IndexVec<T> index) {
    using Limits = std::numeric_limits<T>;
    return {hn::Set(Tag<T>(), Limits::has_infinity ? -Limits::infinity() : Limits::min()), index};
  }
  static HWY_INLINE Partial<T> First(Partial<T> cell) { return cell; }
  static HWY_INLINE Partial<T> Next(Partial<T> a, Partial<T> cell) {
    if constexpr (!hwy::IsFloat<T>()) {
      return Select(hn::Gt(cell.value, a.value), cell, a);
    } else if constexpr (kSecondOperandWins) {
      // A NaN so far counts as inf, which only another NaN beats. That saves a comparison.
      const auto bar = hn::Min(a.value, hn::Set(Tag<T>(), std::numeric_limits<T>::infinity()));
      return Select(hn::Le(cell.value, bar), a, cell);
    } else {
      return Select(hn::Or(hn::Gt(cell.value, a.value), hn::IsNaN(cell.value)), cell, a);
    }
  }
  static HWY_INLINE Partial<T> Accumulate(Partial<T> a, Partial<T> b) { return Next(a, b); }
  static HWY_INLINE Partial<T> Merge(Partial<T> a, Partial<T> b) {
    const auto earlier = hn::RebindMask(Tag<T>(), hn::Lt(b.index, a.index));
    auto wins = hn::Or(hn::Gt(b.value, a.value), hn::And(hn::Eq(b.value, a.value), earlier));
    if constexpr (hwy::IsFloat<T>()) {
      wins = hn::Or(wins, hn::AndNot(hn::And(hn::IsNaN(a.value), earlier), hn::IsNaN(b.value)));
    }
    return Select(wins, b, a);
  }
};

template <typename T>
struct Max {
  static constexpr bool kSums = false;
  static constexpr bool kIndexed = false;
  static constexpr bool kTakesPositions = false;

  static HWY_INLINE Partial<T> Start(IndexVec<T> index) { return ArgMax<T>::Start(index); }
  static HWY_INLINE Partial<T> First(Partial<T> cell) { return cell; }
  static HWY_INLINE Vec<T> Greater(Vec<T> a, Vec<T> cell) {
    if constexpr (!hwy::IsFloat<T>()) {
      return hn::Max(a, cell);
    } else if constexpr (kSecondOperandWins) {
      return hn::IfThenElse(hn::Eq(cell, cell), hn::Max(cell, a), cell);
    } else {
      return hn::IfThenElse(hn::Or(hn::Gt(cell, a), hn::IsNaN(cell)), cell, a);
    }
  }
  static HWY_INLINE Partial<T> Next(Partial<T> a, Partial<T> cell) {
    return {Greater(a.value, cell.value), a.index};
  }
  static HWY_INLINE Partial<T> Accumulate(Partial<T> a, Partial<T> b) { return Next(a, b); }
  static HWY_INLINE Partial<T> Merge(Partial<T> a, Partial<T> b) { return Next(a, b); }
};

// Feeds the cells of a Source to the reduction `R`. With `kSecondPass` each cell brings an index
// from the first pass, and so cells that are visited in order may not be in row-major order.
template <class R, typename T, bool kSecondPass>
class Feeder {
 public:
  static constexpr bool kTakesPositions = R::kTakesPositions;

  HWY_INLINE explicit Feeder(uint64_t flip) : flip_(SetBits<T>(flip)) {}

  HWY_INLINE Partial<T> Start(IndexVec<T> first_position) const {
    return R::Start(kSecondPass ? SetIndex<T>(INT32_MAX / 2) : first_position);
  }

  HWY_INLINE Partial<T> First(Vec<T> value, IndexVec<T> index) const {
    return R::First({Flipped(value, index), index});
  }

  HWY_INLINE Partial<T> Feed(Partial<T> partial, Vec<T> value, IndexVec<T> index) const {
    if constexpr (kSecondPass) {
      return R::Merge(partial, {value, index});
    } else {
      return R::Next(partial, {Flipped(value, index), index});
    }
  }

  // The index of the cells at `position`, whose lanes start `offset` bytes into the source.
  static HWY_INLINE IndexVec<T> IndexAt(const std::byte* indices, int64_t offset,
                                        IndexVec<T> position) {
    if constexpr (kSecondPass) {
      return hn::Add(position, LoadBytes(Tag<Index<T>>(), indices + offset));
    } else {
      return position;
    }
  }

 private:
  HWY_INLINE Vec<T> Flipped(Vec<T> value, [[maybe_unused]] IndexVec<T> index) const {
    if constexpr (requires { &R::Marked; }) {
      return R::Marked(value, flip_, index);
    } else {
      return R::kSums || kSecondPass ? value : hn::Xor(value, flip_);
    }
  }

  Vec<T> flip_;
};

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
