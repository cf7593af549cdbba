#include "core/tile_reducer.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace adaptpool::internal {
namespace {

// Lanes of scratch that one batch of rows fills, so that it stays in the L1 cache.
constexpr int64_t kBatchLanes = 1024;
// Columns that are transposed at a time, for the same reason.
constexpr int64_t kStripColumns = 128;
// Rows that are transposed whole.
constexpr int64_t kWholeRowColumns = 2 * kStripColumns;
// Transposed rows fill a cache line at each column. More would crowd some of the cache's sets.
constexpr int64_t kTransposedBytes = 64;

// How far ahead of a load its prefetch is. Short rows are read nearly in order; long ones side by
// side, each as a stream of its own.
constexpr int64_t kLongRowBytes = 1024;
constexpr int64_t kLongRowPrefetchBytes = 256;
constexpr int64_t kPrefetchBytes = 3072;
// Long rows that are read side by side. Those a multiple of 4 KiB apart share the ways of one set
// of the L1 cache. A few more are still quicker than a second sweep.
constexpr int32_t kLongSweepTaps = 7;
constexpr int32_t kLoneSweepTaps = 9;
constexpr int64_t kScatteredWindowBytes = 32 << 10;

// From one row of the first pass to the next in an item. Unlike the length of a tile's rows, this
// may decide the order of additions.
int64_t RowPitch(const TileRef& ref) {
  const Layout& layout = ref.plan.layout();
  return layout.input.stride[std::max(ref.job.first_trailing - 1, 0)] * layout.element_bytes;
}

int32_t SweepTaps(const TileRef& ref) {
  if (RowPitch(ref) < kLongRowBytes) return kMaxFoldSum;
  int64_t taps = 1;
  for (int axis = 0; axis < ref.job.first_trailing; ++axis) {
    taps = SaturatingMul(taps, ref.job.windows[axis].widest());
  }
  return taps <= kLoneSweepTaps ? kLoneSweepTaps : kLongSweepTaps;
}

// How many vectors of rows are transposed at a time.
int64_t TransposedVectors(const Kernels& kernels, int64_t columns, int64_t channels) {
  if (columns > kWholeRowColumns) return 1;
  return std::max<int64_t>(kTransposedBytes / (channels * kernels.lanes * kernels.lane_bytes), 1);
}

const InputTail kNoTail;

}  // namespace

// One call of Reduce.
class TileReducer::Pass {
 public:
  Pass(TileReducer& tables, const TileRef& ref, const InputView& input)
      : tables_(tables),
        ref_(ref),
        kernels_(ref.plan.kernels),
        layout_(ref.plan.layout()),

        single_tap_(tables.leading_.size() == 1),
        item_bytes_(layout_.input.elements * layout_.element_bytes),
        position_bytes_(layout_.input.length[kChannels] * layout_.element_bytes),
        columns_(tables.row_positions_ * tables.channels_),
        row_results_(ref.row_results()),
        folded_row_bytes_(WholeVectors(columns_) * kernels_.lane_bytes),
        input_{.values = input.At(ref.tile.items.begin * item_bytes_ +
                                  tables.first_position_ * position_bytes_ +
                                  ref.tile.cells[kChannels].begin * layout_.element_bytes),
               .flip = kernels_.flip,
               .tail = &input.tail} {}

  void Run(Sink sink) {
    const SecondPass second_pass = ref_.job.second_pass;

    const bool in_place = single_tap_ && second_pass != SecondPass::kFold;
    int64_t batch =
        std::max<int64_t>(kBatchLanes / std::max(in_place ? 0 : columns_, row_results_), 1);
    if (second_pass == SecondPass::kNarrow) {
      batch =
          RoundUp(batch, kernels_.lanes * TransposedVectors(kernels_, columns_, tables_.channels_));
    }
    const Partials results = tables_.results_.Reserve(batch * row_results_ * kernels_.lane_bytes);
    const int64_t all_rows = ref_.rows();
    for (Range rows = {0, 0}; rows.end < all_rows;) {
      rows = {rows.end, std::min(rows.end + batch, all_rows)};
      if (second_pass == SecondPass::kNone) {
        Fold(rows, results, row_results_ * kernels_.lane_bytes);
      } else if (second_pass == SecondPass::kFold) {
        FoldAgain(rows, results);
      } else if (second_pass == SecondPass::kRuns) {
        ReduceRuns(rows, results);
      } else if (rows.size() * 4 > kernels_.lanes || ref_.job.first_trailing < kLastPooled) {
        ReduceAcross(rows, results);
      } else {
        ReduceAlong(rows, results);
      }
      sink({rows, results.values, results.indices, tables_.first_position_});
    }
  }

 private:
  // The first pass.
  void Fold(Range rows, Partials out, int64_t out_row_bytes) const {
    const Taps windows = tables_.leading_.taps();
    const int64_t item = windows.count == 1 ? rows.begin : rows.begin / windows.count;
    const bool long_rows = RowPitch(ref_) >= kLongRowBytes;
    kernels_.fold({.source = InputFrom(item),
                   .windows = windows,
                   .first_window = rows.begin - item * windows.count,
                   .rows = rows.size(),
                   .columns = columns_,
                   .position_bytes = position_bytes_,
                   .item_bytes = item_bytes_,
                   .prefetch_bytes = long_rows ? kLongRowPrefetchBytes : kPrefetchBytes,
                   .sweep_taps = tables_.sweep_taps_,
                   .spare = Spare(),
                   .out = out,
                   .out_row_bytes = out_row_bytes});
  }

  std::array<Partials, 2> Spare() const {
    return {tables_.spare_[0].Reserve(folded_row_bytes_),
            tables_.spare_[1].Reserve(folded_row_bytes_)};
  }

  Source InputFrom(int64_t item) const {
    Source source = input_;
    source.values += item * item_bytes_;
    return source;
  }

  // Runs the first pass into scratch, of which the second pass will read `bytes`.
  Source Folded(Range rows, int64_t bytes) const {
    const Partials folded = tables_.folded_.Reserve(bytes);
    Fold(rows, folded, folded_row_bytes_);
    return {.values = folded.values,
            .indices = kernels_.indexed() && !single_tap_ ? folded.indices : nullptr,
            .tail = &kNoTail};
  }

  // Each folded row is an item of [position][channel].
  void FoldAgain(Range rows, Partials out) const {
    const Taps windows = tables_.TrailingTaps(ref_);
    const int64_t channel_bytes = tables_.channels_ * kernels_.lane_bytes;
    kernels_.fold_lanes({.source = Folded(rows, rows.size() * folded_row_bytes_),
                         .windows = windows,
                         .rows = rows.size() * windows.count,
                         .columns = tables_.channels_,
                         .position_bytes = channel_bytes,
                         .item_bytes = folded_row_bytes_,
                         .sweep_taps = kMaxFoldSum,
                         .spare = Spare(),
                         .out = out,
                         .out_row_bytes = channel_bytes});
  }

  void ReduceRuns(Range rows, Partials out) const {
    (single_tap_ ? kernels_.runs_of_input : kernels_.runs)(
        {.source =
             single_tap_ ? InputFrom(rows.begin) : Folded(rows, rows.size() * folded_row_bytes_),
         .windows = tables_.axes_[kLastPooled].spans(),
         .channels = tables_.channels_,
         .rows = rows.size(),
         .row_bytes = single_tap_ ? item_bytes_ : folded_row_bytes_,
         .out = out});
  }

  // Whether the second pass can read `bytes` of the input itself, from `row` on.
  bool CanReadInPlace(int64_t row, int64_t bytes) const {
    return single_tap_ && input_.tail->IsClear(
                              input_.values, SaturatingAdd(SaturatingMul(row, item_bytes_), bytes));
  }

  void ReduceAlong(Range rows, Partials out) const {
    if (!tables_.has_along_) tables_.PrepareAlong();
    AlongArgs args = tables_.along_;
    const int64_t reach = (columns_ + args.widest * args.channels) * kernels_.lane_bytes;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      args.source = kernels_.native && CanReadInPlace(row, reach) ? InputFrom(row)
                                                                  : Folded({row, row + 1}, reach);
      args.out = out + (row - rows.begin) * row_results_ * kernels_.lane_bytes;
      kernels_.along(args);
    }
  }

  void ReduceAcross(Range rows, Partials out) const {
    if (!tables_.has_across_) tables_.PrepareAcross(ref_);
    AcrossArgs args = tables_.across_;
    const int64_t capacity = WholeVectors(rows.size());
    const bool in_place =
        CanReadInPlace(rows.begin + capacity - 1, columns_ * layout_.element_bytes);
    args.source = in_place ? InputFrom(rows.begin) : Folded(rows, capacity * folded_row_bytes_);
    args.rows = rows.size();
    args.row_bytes = in_place ? item_bytes_ : folded_row_bytes_;

    args.out = out;
    (in_place ? kernels_.across_input : kernels_.across)(args);
  }

  int64_t WholeVectors(int64_t lanes) const {
    return (lanes + kernels_.lanes - 1) & -kernels_.lanes;
  }

  TileReducer& tables_;
  const TileRef& ref_;
  const Kernels& kernels_;
  const Layout& layout_;

  // Each item has one row, which is the input as it stands.
  bool single_tap_;
  int64_t item_bytes_;
  int64_t position_bytes_;
  int64_t columns_;  // Elements in a row that the first pass reads.
  int64_t row_results_;
  int64_t folded_row_bytes_;
  Source input_;
};

void TileReducer::TapList::Build(const AxisWindows (&axes)[kChannels], int first, int last) {
  static constexpr int32_t kUnit[] = {0, 1};
  Spans spans[kChannels];
  int64_t strides[kChannels] = {};
  int64_t size = 1;
  count_ = widest_ = 1;
  // The axes in use go last, where the loops below are cheapest.
  for (int slot = 0; slot < kChannels; ++slot) {
    const int axis = slot + last - kChannels;
    spans[slot] = axis < first ? Spans{kUnit, kUnit + 1, 1} : axes[axis].spans();
    if (axis >= first) strides[slot] = axes[axis].stride;
    int64_t total = 0;
    int32_t widest = 0;
    for (int64_t i = 0; i < spans[slot].count; ++i) {
      const int32_t width = spans[slot].ends[i] - spans[slot].starts[i];
      total += width;
      widest = std::max(widest, width);
    }
    size *= total;
    widest_ *= widest;
    count_ *= spans[slot].count;
  }

  int32_t* const begin = positions_.Reserve(size);
  int32_t* position = begin;
  int32_t* bound = bounds_.Reserve(count_ + 1);
  *bound = 0;
  const auto [planes, rows, columns] = spans;
  for (int64_t i = 0; i < planes.count; ++i) {
    for (int64_t j = 0; j < rows.count; ++j) {
      for (int64_t k = 0; k < columns.count; ++k) {
        for (int64_t z = planes.starts[i]; z < planes.ends[i]; ++z) {
          for (int64_t y = rows.starts[j]; y < rows.ends[j]; ++y) {
            const int64_t row = z * strides[0] + y * strides[1];
            for (int64_t x = columns.starts[k], end = columns.ends[k]; x < end; ++x) {
              *position++ = static_cast<int32_t>(row + x * strides[2]);
            }
          }
        }
        *++bound = static_cast<int32_t>(position - begin);
      }
    }
  }
}

void TileReducer::TapList::Scatter(int64_t least) {
  if (widest_ < least) return;
  thread_local Scratch<int32_t> ordered;
  for (int64_t window = 0; window < count_; ++window) {
    int32_t* tap = positions_.data() + bounds_.data()[window];
    const int64_t taps = bounds_.data()[window + 1] - bounds_.data()[window];
    if (taps < least) continue;
    const int32_t* copy = std::copy_n(tap, taps, ordered.Reserve(taps)) - taps;
    const int64_t step = CeilDiv(taps, kLongSweepTaps);
    for (int64_t first = 0; first < step; ++first) {
      for (int64_t i = first; i < taps; i += step) *tap++ = copy[i];
    }
  }
}

void TileReducer::Prepare(const TileRef& ref, const Box& block) {
  const TileKey key = TileKey::Of(ref);
  const TileKey old = std::exchange(key_, {});
  // The tiles of a large plane differ only in their leading axes.
  const auto is_unchanged = [&](int axis) {
    return old.plan == key.plan && old.job == key.job && old.cells[axis] == key.cells[axis] &&
           block_[axis] == block[axis];
  };
  if (!is_unchanged(kChannels)) has_trailing_ = has_across_ = has_along_ = false;
  const Shape& item = ref.plan.layout().input;
  first_position_ = 0;
  row_positions_ = 1;
  int64_t stride = 1;
  for (int axis = kLastPooled; axis >= 0; stride *= item.length[axis--]) {
    AxisWindows& table = axes_[axis];
    const bool trailing = axis >= ref.job.first_trailing;
    if (!is_unchanged(axis)) {
      const Range cells = ref.tile.cells[axis];
      table.count = cells.size();
      table.stride = stride;
      table.origin = ref.job.windows[axis].List(
          cells, block[axis], table.starts.Reserve(table.count), table.ends.Reserve(table.count));
      if (trailing) has_trailing_ = has_across_ = has_along_ = false;
    }
    first_position_ += table.origin * stride;
    if (trailing) row_positions_ += (table.ends.data()[table.count - 1] - 1) * stride;
  }
  channels_ = ref.tile.cells[kChannels].size();
  sweep_taps_ = SweepTaps(ref);
  leading_.Build(axes_, 0, ref.job.first_trailing);
  if (!ref.plan.kernels.indexed()) {
    leading_.Scatter(std::max<int64_t>(kScatteredWindowBytes / RowPitch(ref), 2 * kLongSweepTaps));
  }
  key_ = key;
  block_ = block;
}

Taps TileReducer::TrailingTaps(const TileRef& ref) {
  if (!has_trailing_) trailing_.Build(axes_, ref.job.first_trailing, kChannels);
  has_trailing_ = true;
  return trailing_.taps();
}

void TileReducer::PrepareAcross(const TileRef& ref) {
  const Taps windows = TrailingTaps(ref);
  const int64_t columns = row_positions_ * channels_;
  const bool whole = ref.job.first_trailing < kLastPooled || columns <= kWholeRowColumns;
  const int64_t strip = whole ? windows.count : kStripColumns * windows.count / columns + 1;
  int64_t strip_positions = 0;
  for (int64_t first = 0; first < windows.count; first += strip) {
    const int32_t end = windows.bounds[std::min(first + strip, windows.count)];
    strip_positions = std::max<int64_t>(
        strip_positions, windows.positions[end - 1] + 1 - windows.positions[windows.bounds[first]]);
  }
  const int64_t lanes = ref.plan.kernels.lanes;
  const int64_t vector_bytes = lanes * ref.plan.kernels.lane_bytes;
  const int64_t vectors = TransposedVectors(ref.plan.kernels, columns, channels_);
  const int64_t strip_bytes = (strip_positions * channels_ + lanes) * vectors * vector_bytes;
  across_ = {
      .windows = windows,
      .channels = channels_,
      .strip_windows = strip,
      .vectors = vectors,
      .transposed = transposed_.Reserve(strip_bytes),
      .reduced = reduced_.Reserve((windows.count * channels_ + lanes) * vectors * vector_bytes),
      .widened = widened_.Reserve(strip_bytes)};
  has_across_ = true;
}

void TileReducer::PrepareAlong() {
  AxisWindows& table = axes_[kLastPooled];
  const int64_t results = table.count * channels_;
  int32_t* starts = table.starts.data();
  int32_t* ends = table.ends.data();
  int32_t* offsets = starts;
  int32_t widest = 0;
  for (int64_t i = 0; i < table.count; ++i) widest = std::max(widest, ends[i] - starts[i]);
  if (channels_ > 1) {
    const Spans spans = table.spans();
    starts = along_tables_[0].Reserve(results);
    ends = along_tables_[1].Reserve(results);
    offsets = along_tables_[2].Reserve(results);
    for (int64_t i = 0, result = 0; i < spans.count; ++i) {
      for (int64_t channel = 0; channel < channels_; ++channel, ++result) {
        starts[result] = spans.starts[i];
        ends[result] = spans.ends[i];
        offsets[result] = static_cast<int32_t>(spans.starts[i] * channels_ + channel);
      }
    }
  }
  // The last vector's spare lanes must read inside the row too.
  std::fill_n(offsets + results, kMaxVectorBytes / sizeof(int32_t), 0);
  along_ = {.windows = {starts, ends, results},
            .offsets = offsets,
            .widest = widest,
            .channels = channels_};
  has_along_ = true;
}

void TileReducer::Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink) {
  if (key_ != TileKey::Of(ref) || block_ != block) Prepare(ref, block);
  Pass(*this, ref, input).Run(sink);
}

}  // namespace adaptpool::internal
