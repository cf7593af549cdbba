// Turns rows into lanes and back. `T` is the float type as wide as a lane; only bits are moved.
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

// Block i of the result comes from `from + i * stride`.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const std::byte* from, [[maybe_unused]] int64_t stride) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks > 1) {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + kBlocks / 2 * stride, stride),
                       LoadBlocks(half, from, stride));
  }
#endif
  return LoadBytes(d, from);
}

template <class D>
HWY_INLINE void StoreBlocks(hn::Vec<D> v, D d, std::byte* to, [[maybe_unused]] int64_t stride) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int64_t kBlocks = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) / 16;
  if constexpr (kBlocks > 1) {
    const hn::Half<D> half;
    StoreBlocks(hn::LowerHalf(half, v), half, to, stride);
    return StoreBlocks(hn::UpperHalf(half, v), half, to + kBlocks / 2 * stride, stride);
  }
#endif
  StoreBytes(v, d, to);
}

// Transposes the square that each block position of the vectors forms.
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

template <typename T>
void RowsToLanes(const std::byte* rows, int64_t row_bytes, int64_t columns, int64_t prefetch_bytes,
                 std::byte* out) {
  constexpr int64_t kSide = kBlockLanes<T>;
  for (int64_t column = 0; column < columns; column += kSide) {
    const std::byte* from = rows + column * kBytes<T>;
    // A quarter of the rows each time, since four blocks make a cache line.
    const int64_t quarter = column / kSide % 4;
    ADAPTPOOL_UNROLL
    for (int64_t row = 0; row < kLanes<T>; row += 4) {
      Prefetch(from, (row + quarter) * row_bytes + prefetch_bytes);
    }
    Vec<T> v[kSide];
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kSide; ++i) {
      v[i] = LoadBlocks(Tag<T>(), from + i * row_bytes, kSide * row_bytes);
    }
    TransposeBlocks<T>(v);
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kSide; ++i) {
      StoreBytes(v[i], Tag<T>(), out + (column + i) * kVectorBytes<T>);
    }
  }
}

template <typename T>
void LanesToRows(const std::byte* in, int64_t columns, std::byte* rows) {
  constexpr int64_t kSide = kBlockLanes<T>;
  const int64_t row_bytes = columns * kBytes<T>;
  if (columns < kSide) {
    for (int64_t lane = 0; lane < kLanes<T>; ++lane) {
      for (int64_t column = 0; column < columns; ++column) {
        std::memcpy(rows + lane * row_bytes + column * kBytes<T>,
                    in + column * kVectorBytes<T> + lane * kBytes<T>, sizeof(T));
      }
    }
    return;
  }
  for (int64_t next = 0; next < columns; next += kSide) {
    // The last square steps back so that it stays inside the rows.
    const int64_t column = HWY_MIN(next, columns - kSide);
    Vec<T> v[kSide];
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kSide; ++i) {
      v[i] = LoadBytes(Tag<T>(), in + (column + i) * kVectorBytes<T>);
    }
    TransposeBlocks<T>(v);
    ADAPTPOOL_UNROLL
    for (int64_t i = 0; i < kSide; ++i) {
      StoreBlocks(v[i], Tag<T>(), rows + i * row_bytes + column * kBytes<T>, kSide * row_bytes);
    }
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
