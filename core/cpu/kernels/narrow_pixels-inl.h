// Reduces narrow windows of several channels in short vectors: see Kernels::pixels. It takes a
// window's cells in the same order as the kernel of narrow_transposed-inl.h.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PIXELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PIXELS_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PIXELS_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_NARROW_PIXELS_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// The rows share the walk through the windows, and their sums do not wait for each other.
template <class R, int64_t kRows, class D>
HWY_NOINLINE void ReducePixelRows(D d, const SpanArgs& args, int64_t first_row) {
  using T = hn::TFromD<D>;
  const auto neutral = hn::Set(d, hn::GetLane(R::Start(SetIndex<T>(0)).value));
  const auto [starts, ends, count] = args.windows;
  const int64_t pixel_bytes = args.channels * kBytes<T>;
  const int64_t row_bytes = args.row_bytes;
  const int64_t out_row_bytes = count * pixel_bytes;
  const std::byte* const rows = args.source.values + first_row * row_bytes;
  std::byte* out = args.out.values + first_row * out_row_bytes;
  PrefetchCursor ahead = *args.source.ahead;
  for (int64_t window = 0; window < count; ++window, out += pixel_bytes) {
    Advance<kRows * kCacheLine>(ahead);
    hn::Vec<D> totals[kRows];
    ADAPTPOOL_UNROLL
    for (auto& total : totals) total = neutral;
    const std::byte* pixel = rows + starts[window] * pixel_bytes;
    const std::byte* const end = rows + ends[window] * pixel_bytes;
    do {
      ADAPTPOOL_UNROLL
      for (int64_t row = 0; row < kRows; ++row) {
        totals[row] = R::Join(totals[row], LoadBytes(d, pixel + row * row_bytes));
      }
      pixel += pixel_bytes;
    } while (pixel != end);
    // The next row's first result is there already.
    if (HWY_UNLIKELY(window == count - 1)) {
      ADAPTPOOL_UNROLL
      for (int64_t row = 0; row < kRows - 1; ++row) {
        totals[row] = hn::IfThenElse(hn::FirstN(d, args.channels), totals[row],
                                     LoadBytes(d, out + row * out_row_bytes));
      }
    }
    ADAPTPOOL_UNROLL
    for (int64_t row = 0; row < kRows; ++row) StoreBytes(totals[row], d, out + row * out_row_bytes);
  }
  *args.source.ahead = ahead;
}

template <class R, typename T, int64_t kPixelLanes = 2>
void ReducePixels(const SpanArgs& args) {
  if constexpr (kPixelLanes < kLanes<T> / 2) {
    if (args.channels > kPixelLanes) return ReducePixels<R, T, 2 * kPixelLanes>(args);
  }
  const hn::CappedTag<T, kPixelLanes> d;
  int64_t row = 0;
  for (; row + kPixelRows <= args.rows; row += kPixelRows)
    ReducePixelRows<R, kPixelRows>(d, args, row);
  for (; row < args.rows; ++row) ReducePixelRows<R, 1>(d, args, row);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
