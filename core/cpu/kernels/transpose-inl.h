// Turns rows into lanes and back.
//
// Shuffles within 16-byte blocks are cheap on every target, so a vector is put together from one
// block of several rows as it is loaded, and only those blocks are transposed.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_TRANSPOSE_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_TRANSPOSE_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_TRANSPOSE_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// The lanes of a 16-byte block, or of the whole vector if that is shorter.
template <typename T>
inline constexpr int64_t kBlockLanes = HWY_MIN(kLanes<T>, 16 / kBytes<T>);

// Rows that lie a fixed distance apart.
struct EvenRows {
  HWY_INLINE const std::byte* operator[](int64_t row) const { return first + row * stride; }

  const std::byte* first;
  int64_t stride;
};

// A vector's worth of even rows, walked along. A pointer to every row would not fit x86's
// registers, so there is one for each block, and the compiler is kept from rewriting that.
template <typename T>
class RowWalker {
 public:
  HWY_INLINE explicit RowWalker(EvenRows rows) : stride_(rows.stride) {
    ADAPTPOOL_UNROLL
    for (int64_t block = 0; block < kBlocks; ++block) firsts_[block] = rows[block * kBlockLanes<T>];
  }

  HWY_INLINE const std::byte* operator[](int64_t row) const {
    return firsts_[row / kBlockLanes<T>] + row % kBlockLanes<T> * stride_;
  }

  HWY_INLINE void NextBlock() {
    ADAPTPOOL_UNROLL
    for (const std::byte*& first : firsts_) {
      first += kBlockLanes<T> * kBytes<T>;
      asm("" : "+r"(first));
    }
  }

 private:
  static constexpr int64_t kBlocks = kLanes<T> / kBlockLanes<T>;

  const std::byte* firsts_[kBlocks];
  int64_t stride_;
};

// The result's blocks come from the starts of rows `first`, `first + kBlockLanes` and so on.
template <class D, class Rows>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const Rows& rows, int64_t first) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) > 16) {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, rows, first + hn::MaxLanes(half)),
                       LoadBlocks(half, rows, first));
  }
#endif
  return LoadBytes(d, rows[first]);
}

// Transposes the square that each block makes with its fellows in the other vectors.
template <typename T>
HWY_INLINE void TransposeBlocks([[maybe_unused]] Vec<T> (&v)[kBlockLanes<T>]) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kHalf = kBlockLanes<T> / 2;
  ADAPTPOOL_UNROLL
  for (int64_t round = 0; round < kHalf; ++round) {
    Vec<T> zipped[kBlockLanes<T>];
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kHalf; ++i) {
      zipped[2 * i] = hn::InterleaveLower(Tag<T>(), v[i], v[i + kHalf]);
      zipped[2 * i + 1] = hn::InterleaveUpper(Tag<T>(), v[i], v[i + kHalf]);
    }
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kBlockLanes<T>; ++i) v[i] = zipped[i];
  }
#endif
}

// Loads the first few columns of a vector's worth of rows: lane i of v[j] is column j of row i.
template <typename T, class Rows>
HWY_INLINE void LoadColumns(const Rows& rows, Vec<T> (&v)[kBlockLanes<T>]) {
  ADAPTPOOL_UNROLL
  for (int64_t i = 0; i < kBlockLanes<T>; ++i) v[i] = LoadBlocks(Tag<T>(), rows, i);
  TransposeBlocks<T>(v);
}

// What is XORed into the columns as they are transposed.
enum class Flips : uint8_t { kNone, kSame, kByColumn };

struct ColumnFlips {
  uint64_t same = 0;
  const int32_t* by_column = nullptr;
};

// Stores each element that is packed in the lanes of `words` as a vector of its own.
template <class Element, Flips kFlips, int kFirst = 0>
HWY_INLINE void Unpack(IndexVec<typename Element::Lane> words, ColumnFlips& flips,
                       std::byte*& out) {
  using T = typename Element::Lane;
  constexpr int kAbove = sizeof(T) - (kFirst + 1) * Element::kSize;
  Vec<T> lanes = Element::Top(kAbove > 0 ? hn::ShiftLeft<8 * kAbove>(words) : words);
  if constexpr (kFlips != Flips::kNone) {
    lanes = hn::Xor(lanes, SetBits<T>(kFlips == Flips::kSame ? flips.same : *flips.by_column++));
  }
  StoreBytes(lanes, Tag<T>(), out);
  out += kVectorBytes<T>;
  if constexpr (kAbove > 0) Unpack<Element, kFlips, kFirst + 1>(words, flips, out);
}

// From a vector's worth of rows to one vector per column. Narrow elements are transposed several to
// a lane. Goes on to the end of each row's last block. It prefetches in order, as much as it reads.
template <class Element, Flips kFlips>
HWY_NOINLINE void RowsToLanes(EvenRows rows, int64_t columns, ColumnFlips flips,
                              int64_t prefetch_distance, std::byte* out) {
  using T = typename Element::Lane;
  constexpr int64_t kSide = kBlockLanes<T>;
  RowWalker<T> walker(rows);
  for (const std::byte* const end = out + columns * kVectorBytes<T>; out < end;
       walker.NextBlock()) {
    Prefetch<kSide * kVectorBytes<T>>(rows.first, prefetch_distance);
    prefetch_distance += kSide * kVectorBytes<T>;
    Vec<hwy::MakeFloat<T>> v[kSide];
    LoadColumns<hwy::MakeFloat<T>>(walker, v);
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kSide; ++i)
      Unpack<Element, kFlips>(hn::BitCast(Tag<Index<T>>(), v[i]), flips, out);
  }
}

template <class D>
HWY_INLINE void StoreBlock(hn::Vec<D> v, D d, [[maybe_unused]] int64_t block, std::byte* to) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kHalf = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 32;
  if constexpr (kHalf > 0) {
    const hn::Half<D> half;
    return StoreBlock(block < kHalf ? hn::LowerHalf(half, v) : hn::UpperHalf(half, v), half,
                      block % kHalf, to);
  }
#endif
  StoreBytes(v, d, to);
}

// The reverse of LoadColumns, for a whole number of blocks. It writes the rows in order.
template <typename T, int64_t kColumns>
HWY_INLINE void StoreColumns(const Vec<T> (&columns)[kColumns], std::byte* row, int64_t row_bytes) {
  constexpr int64_t kSide = kBlockLanes<T>;
  Vec<T> squares[kColumns / kSide][kSide];
  ADAPTPOOL_UNROLL
  for (int64_t i = 0; i < kColumns; ++i) squares[i / kSide][i % kSide] = columns[i];
  ADAPTPOOL_UNROLL
  for (auto& square : squares) TransposeBlocks<T>(square);
  ADAPTPOOL_UNROLL
  for (int64_t block = 0; block < kLanes<T> / kSide; ++block, row += kSide * row_bytes) {
    asm("" : "+r"(row));  // As in RowWalker.
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kSide; ++i) {
      ADAPTPOOL_UNROLL
      for (int64_t square = 0; square < kColumns / kSide; ++square) {
        StoreBlock(squares[square][i], Tag<T>(), block,
                   row + i * row_bytes + square * kSide * kBytes<T>);
      }
    }
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
