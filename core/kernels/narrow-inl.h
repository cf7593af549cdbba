// Reduces windows that are too narrow to fill a vector: see AcrossArgs and AlongArgs. Which of the
// two runs depends on the batch, so both must take a window's cells in the same order.

#if defined(ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#undef ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#else
#define ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/kernels/elements-inl.h"
#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"
#include "core/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Reduces [position][channel][lane] to [window][channel][lane]. `lanes` starts at `first_position`.
// No input is read meanwhile, so each cell prefetches a line from `upcoming` on.
template <class R, typename T, bool kSecondPass>
HWY_NOINLINE void ReduceLanes(const Source& lanes, int64_t first_position, Taps windows,
                              int64_t channels, const std::byte* upcoming, Partials out) {
  const Feeder<R, T, kSecondPass> feeder(lanes);
  const std::byte* const values = lanes.values;
  const std::byte* const indices = lanes.indices;
  const int64_t position_bytes = channels * kVectorBytes<T>;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t origin = channel * kVectorBytes<T> - first_position * position_bytes;
    const int32_t* tap = windows.positions + windows.bounds[0];
    Partials to = out + channel * kVectorBytes<T>;
    for (int64_t window = 1; window <= windows.count; ++window, to = to + position_bytes) {
      const int32_t* last = windows.positions + windows.bounds[window];
      Partial<T> partial = feeder.Start(SetIndex<T>(*tap));
      do {
        const int64_t offset = *tap * position_bytes + origin;
        Prefetch(upcoming, offset);
        partial = feeder.Feed(partial, LoadBytes(Tag<T>(), values + offset),
                              feeder.IndexAt(indices, offset, SetIndex<T>(*tap)));
      } while (++tap != last);
      StorePartial<R::kIndexed>(partial, to);
    }
  }
}

// Turns a vector's worth of rows into lanes, whole vectors at a time.
template <class Element>
void WidenRows(EvenRows rows, int64_t columns, std::byte* out, int64_t out_row_bytes) {
  using T = typename Element::Lane;
  for (int64_t row = 0; row < kLanes<T>; ++row, out += out_row_bytes) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      StoreBytes(Element::Load(rows[row] + column * Element::kSize), Tag<T>(),
                 out + column * kBytes<T>);
    }
  }
}

template <typename T>
HWY_INLINE void PrefetchRows(EvenRows rows, int64_t offset, int64_t bytes) {
  for (int64_t row = 0; row < kLanes<T>; ++row) {
    for (int64_t line = 0; line < bytes; line += kCacheLine) Prefetch(rows[row], offset + line);
  }
}

// How Across reads its source.
struct Reading {
  bool prefetches = false;
  int64_t element_bytes = 0;
  void (*widen)(EvenRows, int64_t, std::byte*, int64_t) = nullptr;  // Null for lanes.
};

template <class R, typename T>
HWY_NOINLINE void Across(const AcrossArgs& args, Reading reading) {
  using Bits = hwy::MakeFloat<T>;
  const Source source = args.source;
  const Taps windows = args.windows;
  const int64_t channels = args.channels;
  const int64_t results = windows.count * channels;
  const bool second_pass = source.indices != nullptr;
  const Source lanes = {args.transposed.values, args.transposed.indices, source.flip};
  const auto reduce = second_pass ? ReduceLanes<R, T, R::kIndexed> : ReduceLanes<R, T, false>;
  // Short rows of lanes are one run of memory, as long as their transpose, so ReduceLanes can fetch
  // the next ones. Otherwise each row's next strip is asked for at once.
  const bool one_run = reading.widen == nullptr && args.strip_windows >= windows.count;

  for (int64_t row = 0; row < args.rows; row += kLanes<T>) {
    for (int64_t first = 0; first < windows.count; first += args.strip_windows) {
      const Taps strip = {windows.positions, windows.bounds + first,
                          std::min(args.strip_windows, windows.count - first)};
      const int64_t position = strip.positions[strip.bounds[0]];
      const int64_t end = strip.positions[strip.bounds[strip.count] - 1] + 1;
      const int64_t columns = (end - position) * channels;
      const int64_t offset = row * args.row_bytes + position * channels * reading.element_bytes;
      EvenRows rows = {source.values + offset, args.row_bytes};
      const std::byte* upcoming = lanes.values;
      if (reading.prefetches && one_run) {
        upcoming = rows[kLanes<T>];
      } else if (reading.prefetches) {
        const int64_t bytes = columns * reading.element_bytes;
        const bool last = first + strip.count == windows.count;
        PrefetchRows<T>(rows, last ? (row + kLanes<T>)*args.row_bytes - offset : bytes, bytes);
      }
      if (reading.widen != nullptr) {
        const int64_t pitch = (columns + kLanes<T> - 1) / kLanes<T> * kVectorBytes<T>;
        reading.widen(rows, columns, args.widened, pitch);
        rows = {args.widened, pitch};
      }
      RowsToLanes<Bits>(rows, columns, args.transposed.values);
      if (second_pass) {
        RowsToLanes<Bits>({source.indices + offset, args.row_bytes}, columns,
                          args.transposed.indices);
      }
      reduce(lanes, position, strip, channels, upcoming,
             args.reduced + first * channels * kVectorBytes<T>);
    }
    const Partials out = args.out + row * results * kBytes<T>;
    LanesToRows<Bits>(args.reduced.values, results, out.values);
    if constexpr (R::kIndexed) LanesToRows<Bits>(args.reduced.indices, results, out.indices);
  }
}

template <class R, typename T>
void AcrossLanes(const AcrossArgs& args) {
  Across<R, T>(args, {false, kBytes<T>});
}

template <class Element, class R>
void AcrossInput(const AcrossArgs& args) {
  using T = typename Element::Lane;
  Reading reading = {true, Element::kSize};
  if constexpr (!std::is_same_v<Element, Native<T>>) reading.widen = WidenRows<Element>;
  Across<R, T>(args, reading);
}

// Rows that start at listed elements. Loading blocks of them beats a hardware gather severalfold.
template <typename T>
struct ListedRows {
  HWY_INLINE const std::byte* operator[](int64_t row) const {
    return base + offsets[row] * kBytes<T>;
  }

  const std::byte* base;
  const int32_t* offsets;
};

template <class R, typename T, bool kSecondPass>
void AlongRow(const AlongArgs& args) {
  using I = Index<T>;
  constexpr int64_t kSide = kBlockLanes<T>;
  const Feeder<R, T, kSecondPass> feeder(args.source);
  const Source source = args.source;
  const int64_t channels = args.channels;
  // Which columns of a block are cells of the lane's own channel, and how many.
  bool is_cell[kSide] = {};
  int64_t cells = 0;
  for (int64_t column = 0; column < kSide; column += channels, ++cells) is_cell[column] = true;

  for (int64_t i = 0; i < args.windows.count; i += kLanes<T>) {
    const auto end = LoadInt32<I>(args.windows.ends + i);
    auto position = LoadInt32<I>(args.windows.starts + i);
    Partial<T> partial = feeder.Start(position);
    for (int64_t tap = 0; tap < args.widest; tap += cells) {
      const int64_t offset = tap * channels * kBytes<T>;
      Prefetch(source.values, args.offsets[i] * kBytes<T> + offset * kLanes<T> + 4096);
      Vec<T> values[kSide];
      Vec<I> indices[kSide];
      LoadColumns<T>(ListedRows<T>{source.values + offset, args.offsets + i}, values);
      if constexpr (kSecondPass) {
        LoadColumns<I>(ListedRows<I>{source.indices + offset, args.offsets + i}, indices);
      }
      ADAPTPOOL_UNROLL
      for (int64_t column = 0; column < kSide; ++column) {
        if (!is_cell[column]) continue;
        auto index = position;
        if constexpr (kSecondPass) index = hn::Add(index, indices[column]);
        partial =
            Select(hn::Lt(position, end), feeder.Feed(partial, values[column], index), partial);
        position = hn::Add(position, SetIndex<T>(1));
      }
    }
    StorePartial<R::kIndexed>(partial, args.out + i * kBytes<T>);
  }
}

template <class R, typename T>
void Along(const AlongArgs& args) {
  args.source.indices ? AlongRow<R, T, R::kIndexed>(args) : AlongRow<R, T, false>(args);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
