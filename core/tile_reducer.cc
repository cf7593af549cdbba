#include "core/tile_reducer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace adaptpool::internal {
namespace {

// Lanes of scratch that one batch of rows fills, so that it stays in the L1 cache.
constexpr int64_t kBatchLanes = 1024;
// Columns that are transposed at a time, for the same reason.
constexpr int64_t kStripColumns = 128;
// How far ahead of a load its prefetch is, where the input is read in order.
constexpr int64_t kPrefetchBytes = 2048;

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
        indexed_(ref.plan.indices.has_value()),
        single_tap_(tables.leading_.size() == 1),
        item_bytes_(layout_.input.elements * layout_.element_bytes),
        position_bytes_(layout_.input.length[kChannels] * layout_.element_bytes),
        columns_(tables.row_positions_ * tables.channels_),
        row_results_(ref.row_results()),
        folded_row_bytes_(RoundUp(columns_, kernels_.lanes) * kernels_.lane_bytes),
        input_{.values = input.At(ref.tile.items.begin * item_bytes_ +
                                  tables.first_position_ * position_bytes_ +
                                  ref.tile.cells[kChannels].begin * layout_.element_bytes),
               .flip = kernels_.flip,
               .tail = &input.tail} {}

  void Run(Sink sink) {
    const SecondPass second_pass = ref_.job.second_pass;
    const bool folds = second_pass == SecondPass::kNone || !single_tap_;
    const int64_t batch =
        second_pass == SecondPass::kNarrow
            ? kernels_.lanes
            : std::max<int64_t>(kBatchLanes / std::max(folds ? columns_ : 0, row_results_), 1);
    const Partials results = tables_.results_.Reserve(batch * row_results_ * kernels_.lane_bytes);
    const int64_t all_rows = ref_.rows();
    for (Range rows = {0, 0}; rows.end < all_rows;) {
      rows = {rows.end, std::min(rows.end + batch, all_rows)};
      if (second_pass == SecondPass::kNone) {
        Fold(rows, results, row_results_ * kernels_.lane_bytes);
      } else if (second_pass == SecondPass::kRuns) {
        ReduceRuns(rows, results);
      } else if (rows.size() * 4 > kernels_.lanes || ref_.job.first_trailing < kLastPooled) {
        ReduceAcross(rows, results);
      } else {
        ReduceByGather(rows, results);
      }
      sink({rows, results.values, results.indices, tables_.first_position_});
    }
  }

 private:
  // The first pass.
  void Fold(Range rows, Partials out, int64_t out_row_bytes) const {
    const Taps windows = tables_.leading_.taps();
    const int64_t item = windows.count == 1 ? rows.begin : rows.begin / windows.count;
    kernels_.fold({.source = InputFrom(item),
                   .windows = windows,
                   .first_window = rows.begin - item * windows.count,
                   .rows = rows.size(),
                   .columns = columns_,
                   .position_bytes = position_bytes_,
                   .item_bytes = item_bytes_,
                   .prefetch_bytes = FoldPrefetchBytes(),
                   .out = out,
                   .out_row_bytes = out_row_bytes});
  }

  // Short rows are read nearly in order. Long ones are read side by side, each as its own stream.
  int64_t FoldPrefetchBytes() const {
    return columns_ * layout_.element_bytes < kPrefetchBytes / 2 ? 2 * kPrefetchBytes
                                                                 : kPrefetchBytes / 4;
  }

  Source InputFrom(int64_t item) const {
    Source source = input_;
    source.values += item * item_bytes_;
    return source;
  }

  // Runs the first pass into scratch that has room for `capacity` rows.
  Source Folded(Range rows, int64_t capacity) const {
    const Partials folded = tables_.folded_.Reserve(capacity * folded_row_bytes_);
    Fold(rows, folded, folded_row_bytes_);
    return {.values = folded.values,
            .indices = indexed_ && !single_tap_ ? folded.indices : nullptr,
            .tail = &kNoTail};
  }

  void ReduceRuns(Range rows, Partials out) const {
    (single_tap_ ? kernels_.runs_of_input : kernels_.runs)(
        {.source = single_tap_ ? InputFrom(rows.begin) : Folded(rows, rows.size()),
         .windows = tables_.axes_[kLastPooled].spans(),
         .channels = tables_.channels_,
         .rows = rows.size(),
         .row_bytes = single_tap_ ? item_bytes_ : folded_row_bytes_,
         .out = out});
  }

  void ReduceByGather(Range rows, Partials out) const {
    if (!tables_.has_gather_) tables_.PrepareGather();
    GatherArgs args = tables_.gather_;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      args.source = Folded({row, row + 1}, 1);
      args.out = out + (row - rows.begin) * row_results_ * kernels_.lane_bytes;
      kernels_.gather(args);
    }
  }

  void ReduceAcross(Range rows, Partials out) const {
    if (!tables_.has_trailing_) {
      tables_.trailing_.Build(tables_.axes_, ref_.job.first_trailing, kChannels);
      tables_.has_trailing_ = true;
    }
    // A whole vector of rows is read even if fewer are wanted.
    const bool in_place =
        single_tap_ && kernels_.native &&
        input_.tail->IsClear(input_.values, (rows.begin + kernels_.lanes - 1) * item_bytes_ +
                                                (columns_ - 1) * kernels_.lane_bytes);
    const Source source = in_place ? InputFrom(rows.begin) : Folded(rows, kernels_.lanes);
    const int64_t row_bytes = in_place ? item_bytes_ : folded_row_bytes_;
    const int64_t prefetch_bytes = !in_place ? 0
                                   : row_bytes < kPrefetchBytes
                                       ? kernels_.lanes * row_bytes
                                       : kStripColumns * kernels_.lane_bytes;

    const int64_t vector_bytes = kernels_.lanes * kernels_.lane_bytes;
    const int64_t channels = tables_.channels_;
    const Partials reduced = tables_.reduced_.Reserve(row_results_ * vector_bytes);
    const Taps windows = tables_.trailing_.taps();
    for (Range strip = {0, 0}; strip.end < windows.count;) {
      const Range positions = NextStrip(strip);
      const int64_t columns = positions.size() * channels;
      const int64_t offset = positions.begin * channels * kernels_.lane_bytes;
      const Partials lanes = tables_.transposed_.Reserve(columns * vector_bytes);
      kernels_.rows_to_lanes(source.values + offset, row_bytes, columns, prefetch_bytes,
                             lanes.values);
      if (source.indices != nullptr) {
        kernels_.rows_to_lanes(source.indices + offset, row_bytes, columns, 0, lanes.indices);
      }
      kernels_.across({.source = {.values = lanes.values,
                                  .indices = source.indices != nullptr ? lanes.indices : nullptr,
                                  .flip = source.flip},
                       .windows = {windows.positions, windows.bounds + strip.begin, strip.size()},
                       .first_position = positions.begin,
                       .channels = channels,
                       .out = reduced + strip.begin * channels * vector_bytes});
    }
    kernels_.lanes_to_rows(reduced.values, row_results_, out.values);
    if (indexed_) kernels_.lanes_to_rows(reduced.indices, row_results_, out.indices);
  }

  // Moves `strip` on to the next trailing windows, and returns the positions that they cover.
  Range NextStrip(Range& strip) const {
    const int64_t count = tables_.trailing_.taps().count;
    if (ref_.job.first_trailing < kLastPooled || columns_ <= 2 * kStripColumns) {
      strip = {0, count};
      return {0, tables_.row_positions_};
    }
    const Spans spans = tables_.axes_[kLastPooled].spans();
    strip = {strip.end, std::min(strip.end + kStripColumns * count / columns_ + 1, count)};
    return {spans.starts[strip.begin], spans.ends[strip.end - 1]};
  }

  TileReducer& tables_;
  const TileRef& ref_;
  const Kernels& kernels_;
  const Layout& layout_;
  bool indexed_;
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
  count_ = 1;
  // The axes in use go last, where the loops below are cheapest.
  for (int slot = 0; slot < kChannels; ++slot) {
    const int axis = slot + last - kChannels;
    spans[slot] = axis < first ? Spans{kUnit, kUnit + 1, 1} : axes[axis].spans();
    if (axis >= first) strides[slot] = axes[axis].stride;
    int64_t width = 0;
    for (int64_t i = 0; i < spans[slot].count; ++i) {
      width += spans[slot].ends[i] - spans[slot].starts[i];
    }
    size *= width;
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

void TileReducer::Prepare(const TileRef& ref, const Box& block) {
  key_ = {};
  const Shape& item = ref.plan.layout().input;
  first_position_ = 0;
  row_positions_ = 1;
  int64_t stride = 1;
  for (int axis = kLastPooled; axis >= 0; stride *= item.length[axis--]) {
    const Range cells = ref.tile.cells[axis];
    const Range clip = block[axis];
    AxisWindows& table = axes_[axis];
    table.count = cells.size();
    table.stride = stride;
    int32_t* start = table.starts.Reserve(table.count);
    int32_t* end = table.ends.Reserve(table.count);
    const int64_t origin = std::max(ref.job.windows[axis][cells.begin].begin, clip.begin);
    ref.job.windows[axis].ForEach(cells, [&](Range window) {
      *start++ = static_cast<int32_t>(std::max(window.begin, clip.begin) - origin);
      *end++ = static_cast<int32_t>(std::min(window.end, clip.end) - origin);
    });
    first_position_ += origin * stride;
    if (axis >= ref.job.first_trailing) row_positions_ += (end[-1] - 1) * stride;
  }
  channels_ = ref.tile.cells[kChannels].size();
  leading_.Build(axes_, 0, ref.job.first_trailing);
  has_trailing_ = has_gather_ = false;
  key_ = TileKey::Of(ref);
  block_ = block;
}

void TileReducer::PrepareGather() {
  AxisWindows& table = axes_[kLastPooled];
  const int64_t results = table.count * channels_;
  int32_t* starts = table.starts.data();
  int32_t* ends = table.ends.data();
  int32_t* offsets = starts;
  int32_t widest = 0;
  for (int64_t i = 0; i < table.count; ++i) widest = std::max(widest, ends[i] - starts[i]);
  if (channels_ > 1) {
    const Spans spans = table.spans();
    starts = gather_tables_[0].Reserve(results);
    ends = gather_tables_[1].Reserve(results);
    offsets = gather_tables_[2].Reserve(results);
    for (int64_t i = 0, result = 0; i < spans.count; ++i) {
      for (int64_t channel = 0; channel < channels_; ++channel, ++result) {
        starts[result] = spans.starts[i];
        ends[result] = spans.ends[i];
        offsets[result] = static_cast<int32_t>(spans.starts[i] * channels_ + channel);
      }
    }
  }
  // The last vector's spare lanes get empty windows, so that they gather nothing.
  std::fill_n(ends + results, kMaxVectorBytes / sizeof(int32_t), 0);
  gather_ = {.windows = {starts, ends, results},
             .offsets = offsets,
             .widest = widest,
             .channels = channels_};
  has_gather_ = true;
}

void TileReducer::Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink) {
  if (key_ != TileKey::Of(ref) || block_ != block) Prepare(ref, block);
  Pass(*this, ref, input).Run(sink);
}

}  // namespace adaptpool::internal
