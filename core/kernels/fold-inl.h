// Reduces whole rows, element by element: see FoldArgs.

#if defined(ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_
#undef ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_
#else
#define ADAPTPOOL_CORE_KERNELS_FOLD_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <class Element, class R>
class Folder {
 public:
  static void Fold(const FoldArgs& args) {
    const Folder folder(args);
    const Taps windows = args.windows;
    const std::byte* item = args.source.values;
    int64_t window = args.first_window;
    Partials out = args.out;
    for (int64_t rows = args.rows; rows > 0; --rows) {
      if (window == windows.count) {
        window = 0;
        item += args.item_bytes;
      }
      const int32_t* first = windows.positions + windows.bounds[window];
      const int32_t* last = windows.positions + windows.bounds[++window];
      const bool chunked = last - first > kChunk;
      for (const int32_t* tap = first; tap < last; tap += std::min(kChunk, last - tap)) {
        folder.FoldChunk(item, {tap, tap + std::min(kChunk, last - tap), tap != first, chunked},
                         out);
      }
      out = out + args.out_row_bytes;
    }
  }

 private:
  using T = typename Element::Lane;

  // Rows that are reduced in registers. This bounds both the roundings of a sum and the streams
  // that the hardware must prefetch.
  static constexpr int64_t kChunk = 16;
  static constexpr int64_t kUnroll = 4;
  static constexpr int64_t kInputStep = kLanes<T> * Element::kSize;

  struct Chunk {
    const int32_t* first;
    const int32_t* last;
    bool continues;  // An earlier chunk of the window is in the output.
    bool chunked;    // The window has several chunks.
  };

  HWY_INLINE explicit Folder(const FoldArgs& args)
      : feeder_(args.source),
        tail_(*args.source.tail),
        vectors_((args.columns + kLanes<T> - 1) / kLanes<T>),
        position_bytes_(args.position_bytes),
        prefetch_bytes_(args.prefetch_bytes) {}

  HWY_INLINE void FoldChunk(const std::byte* item, Chunk chunk, Partials out) const {
    // Only a row's last vector can reach past the input, and only the narrow loop checks for that.
    const bool clear =
        tail_.IsClear(item, chunk.last[-1] * position_bytes_ + (vectors_ - 1) * kInputStep);
    int64_t v = 0;
    for (const int64_t end = vectors_ - (clear ? 0 : 1); v + kUnroll <= end; v += kUnroll) {
      FoldColumns<kUnroll>(item + v * kInputStep, chunk, out + v * kVectorBytes<T>);
    }
    for (; v < vectors_; ++v)
      FoldColumns<1>(item + v * kInputStep, chunk, out + v * kVectorBytes<T>);
  }

  template <int64_t kVectors>
  HWY_INLINE void FoldColumns(const std::byte* columns, Chunk chunk, Partials out) const {
    Partial<T> partials[kVectors];
    ADAPTPOOL_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) partials[v] = feeder_.Start(SetIndex<T>(*chunk.first));

    const int32_t* tap = chunk.first;
    do {
      const std::byte* row = columns + *tap * position_bytes_;
      ADAPTPOOL_UNROLL
      for (int64_t line = 0; line < kVectors * kInputStep; line += kCacheLine) {
        Prefetch(row, prefetch_bytes_ + line);
      }
      if constexpr (kVectors == 1) row = tail_.Redirect(row);
      const auto index = SetIndex<T>(*tap);
      ADAPTPOOL_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        partials[v] = feeder_.Feed(partials[v], Element::Load(row + v * kInputStep), index);
      }
    } while (++tap != chunk.last);

    constexpr bool kCarriesIndex = R::kIndexed || R::kAverages;
    ADAPTPOOL_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      const Partials to = out + v * kVectorBytes<T>;
      if (chunk.chunked) {
        if (chunk.continues) partials[v] = R::Carry(LoadPartial<kCarriesIndex, T>(to), partials[v]);
        StorePartial<kCarriesIndex>(partials[v], to);
      } else {
        StorePartial<R::kIndexed>(partials[v], to);
      }
    }
  }

  Feeder<R, T, false> feeder_;
  const InputTail& tail_;
  int64_t vectors_;
  int64_t position_bytes_;
  int64_t prefetch_bytes_;
};

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
