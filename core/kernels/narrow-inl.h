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
#include <iterator>
#include <type_traits>

#include "core/kernels/elements-inl.h"
#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"
#include "core/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Transposed rows: [position][vector][lane], from `first_position` on. No input is read while they
// are reduced, so each line of them prefetches one from `upcoming` on.
struct Strip {
  Source lanes;
  int64_t first_position = 0;
  int64_t vectors = 0;  // At each position.
  Taps windows;
  const std::byte* upcoming = nullptr;
  Partials out;  // [window][vector][lane].
};

template <bool kFirst, class Feed, typename T, int64_t kVectors>
HWY_INLINE void TakeCells(const Feed& feeder, const Source& lanes, const std::byte* upcoming,
                          int64_t offset, int32_t tap, Partial<T> (&partials)[kVectors]) {
  ADAPTPOOL_UNROLL
  for (int64_t line = 0; line < kVectors * kVectorBytes<T>; line += kCacheLine) {
    Prefetch(upcoming, offset + line);
  }
  const auto position = SetIndex<T>(tap);
  ADAPTPOOL_UNROLL
  for (int64_t v = 0; v < kVectors; ++v) {
    const auto value = LoadBytes(Tag<T>(), lanes.values + offset + v * kVectorBytes<T>);
    const auto index = feeder.IndexAt(lanes.indices, offset + v * kVectorBytes<T>, position);
    partials[v] = kFirst ? feeder.First(value, index) : feeder.Feed(partials[v], value, index);
  }
}

template <class R, typename T, bool kSecondPass, int64_t kVectors>
HWY_NOINLINE void ReduceVectors(const Strip& strip, int64_t first_vector) {
  const Feeder<R, T, kSecondPass> feeder(strip.lanes.flip);
  const Source lanes = strip.lanes;
  const std::byte* const upcoming = strip.upcoming;
  const Taps windows = strip.windows;
  const int64_t position_bytes = strip.vectors * kVectorBytes<T>;
  const int64_t origin = first_vector * kVectorBytes<T> - strip.first_position * position_bytes;
  const int32_t* tap = windows.positions + windows.bounds[0];
  Partials out = strip.out + first_vector * kVectorBytes<T>;
  for (int64_t window = 1; window <= windows.count; ++window, out = out + position_bytes) {
    const int32_t* last = windows.positions + windows.bounds[window];
    Partial<T> partials[kVectors];
    TakeCells<true>(feeder, lanes, upcoming, *tap * position_bytes + origin, *tap, partials);
    while (++tap != last) {
      TakeCells<false>(feeder, lanes, upcoming, *tap * position_bytes + origin, *tap, partials);
    }
    ADAPTPOOL_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      StorePartial<R::kIndexed>(partials[v], out + v * kVectorBytes<T>);
    }
  }
}

// Several vectors at a time share the walk through the taps, and do not wait for each other.
template <class R, typename T, bool kSecondPass>
void ReduceStrip(const Strip& strip) {
  constexpr void (*kReduce[])(const Strip&, int64_t) = {
      ReduceVectors<R, T, kSecondPass, 1>, ReduceVectors<R, T, kSecondPass, 2>,
      ReduceVectors<R, T, kSecondPass, 3>, ReduceVectors<R, T, kSecondPass, 4>};
  for (int64_t first = 0; first < strip.vectors; first += std::ssize(kReduce)) {
    kReduce[std::min(strip.vectors - first, std::ssize(kReduce)) - 1](strip, first);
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
  const auto reduce = second_pass ? ReduceStrip<R, T, R::kIndexed> : ReduceStrip<R, T, false>;
  // Short rows of lanes are one run of memory, as long as their transpose, so the reduction can
  // fetch the next ones. Otherwise each row's next strip is asked for at once.
  const bool one_run = reading.widen == nullptr && args.strip_windows >= windows.count;

  Strip strip = {.lanes = {args.transposed.values, args.transposed.indices, source.flip},
                 .upcoming = args.transposed.values};
  for (int64_t row = 0; row < args.rows; row += args.vectors * kLanes<T>) {
    const int64_t vectors = std::min(args.vectors, (args.rows - row + kLanes<T> - 1) / kLanes<T>);
    const int64_t pitch = vectors * kVectorBytes<T>;
    const int64_t next_rows = vectors * kLanes<T> * args.row_bytes;
    strip.vectors = channels * vectors;
    if (reading.prefetches && one_run)
      strip.upcoming = source.values + row * args.row_bytes + next_rows;
    for (int64_t first = 0; first < windows.count; first += args.strip_windows) {
      const int32_t* bounds = windows.bounds + first;
      strip.windows = {windows.positions, bounds,
                       std::min(args.strip_windows, windows.count - first)};
      strip.first_position = windows.positions[bounds[0]];
      strip.out = args.reduced + first * channels * pitch;
      const int64_t end = windows.positions[bounds[strip.windows.count] - 1] + 1;
      const int64_t columns = (end - strip.first_position) * channels;
      const int64_t skipped = strip.first_position * channels * reading.element_bytes;
      const int64_t bytes = columns * reading.element_bytes;

      for (int64_t v = 0; v < vectors; ++v) {
        const int64_t offset = (row + v * kLanes<T>)*args.row_bytes + skipped;
        const Partials transposed = args.transposed + v * kVectorBytes<T>;
        EvenRows rows = {source.values + offset, args.row_bytes};
        if (reading.prefetches && !one_run) {
          const bool last = first + strip.windows.count == windows.count;
          PrefetchRows<T>(rows, last ? next_rows - skipped : bytes, bytes);
        }
        if (reading.widen != nullptr) {
          const int64_t row_bytes = (columns + kLanes<T> - 1) / kLanes<T> * kVectorBytes<T>;
          reading.widen(rows, columns, args.widened, row_bytes);
          rows = {args.widened, row_bytes};
        }
        RowsToLanes<Bits>(rows, columns, transposed.values, pitch);
        if (second_pass) {
          RowsToLanes<Bits>({source.indices + offset, args.row_bytes}, columns, transposed.indices,
                            pitch);
        }
      }
      reduce(strip);
    }
    for (int64_t v = 0; v < vectors; ++v) {
      const Partials reduced = args.reduced + v * kVectorBytes<T>;
      const Partials out = args.out + (row + v * kLanes<T>)*results * kBytes<T>;
      LanesToRows<Bits>(reduced.values, pitch, results, out.values);
      if constexpr (R::kIndexed) LanesToRows<Bits>(reduced.indices, pitch, results, out.indices);
    }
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
  const Feeder<R, T, kSecondPass> feeder(args.source.flip);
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
