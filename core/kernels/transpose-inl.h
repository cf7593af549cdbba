// Turns rows into lanes and back.
//
// Shuffles within 16-byte blocks are cheap on every target, so a vector is put together from one
// block of several rows as it is loaded, and only those blocks are transposed.

#if defined(ADAPTPOOL_CORE_KERNELS_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_KERNELS_TRANSPOSE_INL_H_
#undef ADAPTPOOL_CORE_KERNELS_TRANSPOSE_INL_H_
#else
#define ADAPTPOOL_CORE_KERNELS_TRANSPOSE_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/kernels/lanes-inl.h"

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

// Loads the first few columns of a vector's worth of rows: lane i of v[j] is column j of row i.
template <typename T, class Rows>
HWY_INLINE void LoadColumns(const Rows& rows, Vec<T> (&v)[kBlockLanes<T>]) {
  ADAPTPOOL_UNROLL
  for (int64_t i = 0; i < kBlockLanes<T>; ++i) v[i] = LoadBlocks(Tag<T>(), rows, i);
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

template <typename T>
HWY_INLINE void CopyColumns(EvenRows from, std::byte* to, int64_t to_stride) {
  Vec<T> v[kBlockLanes<T>];
  LoadColumns<T>(from, v);
  ADAPTPOOL_UNROLL
  for (int64_t i = 0; i < kBlockLanes<T>; ++i) StoreBytes(v[i], Tag<T>(), to + i * to_stride);
}

// From a vector's worth of rows to one vector per column, `pitch` bytes apart. Reads to the end of
// each row's last block.
template <typename T>
HWY_NOINLINE void RowsToLanes(EvenRows rows, int64_t columns, std::byte* out, int64_t pitch) {
  for (int64_t column = 0; column < columns; column += kBlockLanes<T>) {
    CopyColumns<T>({rows.first + column * kBytes<T>, rows.stride}, out + column * pitch, pitch);
  }
}

// The reverse, into packed rows. Reads a vector's worth of columns even if there are fewer.
template <typename T>
HWY_NOINLINE void LanesToRows(const std::byte* in, int64_t pitch, int64_t columns,
                              std::byte* rows) {
  if (columns == 1) return StoreBytes(LoadBytes(Tag<T>(), in), Tag<T>(), rows);
  const int64_t row_bytes = columns * kBytes<T>;
  // The last vector steps back to end with the row. A shorter row runs over into the next.
  const int64_t last = HWY_MAX(columns - kLanes<T>, 0);
  for (int64_t lane = 0; lane < kLanes<T>; lane += kBlockLanes<T>) {
    for (int64_t column = 0;; column = HWY_MIN(column + kLanes<T>, last)) {
      CopyColumns<T>({in + column * pitch + lane * kBytes<T>, pitch},
                     rows + lane * row_bytes + column * kBytes<T>, row_bytes);
      if (column == last) break;
    }
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
