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
#include <span>

#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Carries a row of partial results into `total`.
template <class R, typename T>
HWY_NOINLINE void CarryRow(Partials row, int64_t columns, bool first, Partials total) {
  constexpr bool kCarriesIndex = R::kIndexed || R::kAverages;
  for (int64_t offset = 0; offset < columns * kBytes<T>; offset += kVectorBytes<T>) {
    Partial<T> partial = LoadPartial<R::kIndexed, T>(row + offset);
    if (!first) partial = R::Carry(LoadPartial<kCarriesIndex, T>(total + offset), partial);
    StorePartial<kCarriesIndex>(partial, total + offset);
  }
}

template <class Element, class R>
class Folder {
 public:
  static void Fold(const FoldArgs& args) {
    if (args.columns > 2 * kLanes<T>) return FoldRows<4>(args);
    args.columns > kLanes<T> ? FoldRows<2>(args) : FoldRows<1>(args);
  }

 private:
  using T = typename Element::Lane;
  using Feed = Feeder<R, T, false>;

  // Rows that are reduced in registers. This bounds both the roundings of a sum and the streams
  // that the hardware must prefetch.
  static constexpr int64_t kChunk = R::kAverages ? 24 : 32;
  static constexpr int64_t kInputStep = kLanes<T> * Element::kSize;

  // The last group of columns steps back to end with the row, if the row is long enough.
  template <int64_t kVectors>
  static HWY_INLINE int64_t LastGroup(const FoldArgs& args) {
    return std::max<int64_t>((args.columns + kLanes<T> - 1) / kLanes<T> - kVectors, 0);
  }

  template <int64_t kVectors>
  static HWY_NOINLINE void FoldRows(const FoldArgs& args) {
    const Feed feeder(args.source);
    const int64_t last_group = LastGroup<kVectors>(args);
    const int64_t last_vector = (last_group + kVectors - 1) * kInputStep;
    const int64_t position_bytes = args.position_bytes;
    const int64_t prefetch_bytes = args.prefetch_bytes;
    const int32_t* bound = args.windows.bounds + args.first_window;
    const std::byte* item = args.source.values;
    Partials out = args.out;
    for (int64_t rows = args.rows; rows > 0; --rows, ++bound, out = out + args.out_row_bytes) {
      if (bound == args.windows.bounds + args.windows.count) {
        bound = args.windows.bounds;
        item += args.item_bytes;
      }
      const int32_t* first = args.windows.positions + bound[0];
      const int32_t* last = args.windows.positions + bound[1];
      const bool clear = args.source.tail->IsClear(item, last[-1] * position_bytes + last_vector);
      if (HWY_LIKELY(clear && last - first <= kChunk)) {
        FoldRow<kVectors>(feeder, item, {first, last}, position_bytes, prefetch_bytes, last_group,
                          out);
      } else {
        FoldInChunks(args, item, {first, last}, FoldChunk<kVectors>, last_vector, out);
      }
    }
  }

  using Window = std::span<const int32_t>;
  using ChunkFn = void (*)(const FoldArgs&, const std::byte*, Window, Partials);

  static HWY_NOINLINE void FoldInChunks(const FoldArgs& args, const std::byte* item, Window window,
                                        ChunkFn fold, int64_t last_vector, Partials out) {
    for (size_t done = 0; done < window.size(); done += kChunk) {
      const Window chunk = window.subspan(done, std::min<size_t>(kChunk, window.size() - done));
      const bool clear =
          args.source.tail->IsClear(item, chunk.back() * args.position_bytes + last_vector);
      (clear ? fold : FoldChunkAtTail)(args, item, chunk, args.spare);
      CarryRow<R, T>(args.spare, args.columns, done == 0, out);
    }
  }

  template <int64_t kVectors>
  static void FoldChunk(const FoldArgs& args, const std::byte* item, Window chunk, Partials out) {
    FoldRow<kVectors>(Feed(args.source), item, chunk, args.position_bytes, args.prefetch_bytes,
                      LastGroup<kVectors>(args), out);
  }

  static void FoldChunkAtTail(const FoldArgs& args, const std::byte* item, Window chunk,
                              Partials out) {
    const Feed feeder(args.source);
    for (int64_t column = 0; column < args.columns; column += kLanes<T>) {
      Partial<T> partial = feeder.Start(SetIndex<T>(chunk.front()));
      for (const int32_t tap : chunk) {
        const std::byte* from = item + tap * args.position_bytes + column * Element::kSize;
        partial =
            feeder.Feed(partial, Element::Load(args.source.tail->Redirect(from)), SetIndex<T>(tap));
      }
      StorePartial<R::kIndexed>(partial, out + column * kBytes<T>);
    }
  }

  template <int64_t kVectors>
  static HWY_INLINE void FoldRow(const Feed& feeder, const std::byte* item, Window window,
                                 int64_t position_bytes, int64_t prefetch_bytes, int64_t last_group,
                                 Partials out) {
    for (int64_t group = 0;; group = std::min(group + kVectors, last_group)) {
      Partial<T> partials[kVectors];
      ADAPTPOOL_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) partials[v] = feeder.Start(SetIndex<T>(window[0]));

      const std::byte* columns = item + group * kInputStep;
      const int32_t* tap = window.data();
      do {
        const std::byte* row = columns + *tap * position_bytes;
        ADAPTPOOL_UNROLL
        for (int64_t line = 0; line < kVectors * kInputStep; line += kCacheLine) {
          Prefetch(row, prefetch_bytes + line);
        }
        const auto index = SetIndex<T>(*tap);
        ADAPTPOOL_UNROLL
        for (int64_t v = 0; v < kVectors; ++v) {
          partials[v] = feeder.Feed(partials[v], Element::Load(row + v * kInputStep), index);
        }
      } while (++tap != window.data() + window.size());

      ADAPTPOOL_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        StorePartial<R::kIndexed>(partials[v], out + (group + v) * kVectorBytes<T>);
      }
      if (kVectors < 4 || group == last_group) return;
    }
  }
};

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
