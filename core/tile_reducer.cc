#include "core/tile_reducer.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"

namespace adaptpool::internal {
namespace {

// Lanes of scratch that one batch of rows fills, so that it stays in the L1 cache.
constexpr int64_t kBatchLanes = 2048;

// Rows that share the setting up of each vector of a lookup.
constexpr int64_t kLeastLookupRows = 4;

// The most input that memory delivers during the second pass over a batch.
constexpr int64_t kSecondPassBytes = 128 << 10;

// Long rows are swept a few at a time, so that the first pass reads little ahead of itself.
constexpr int64_t kLongRowBytes = 1024;
constexpr int32_t kLongSweepTaps = 16;

// From one row of the first pass to the next in an item. Unlike the length of a tile's rows, this
// may decide the order of additions.
int64_t RowPitch(const TileRef& ref) {
  const Layout& layout = ref.plan.layout();
  return layout.input.stride[std::max(ref.job.first_trailing - 1, 0)] * layout.element_bytes;
}

// The rows of a vector are read or written side by side. At such distances from each other they
// would fill one or two sets of the L1 cache.
bool Collides(int64_t row_bytes) { return row_bytes % 2048 == 0; }

int64_t ScratchPitch(int64_t row_bytes) {
  return row_bytes + (Collides(row_bytes) ? kCacheLine : 0);
}

const InputTail kNoTail;

}  // namespace

// Takes a tile's rows through one table of kernels: the plan's, or its ranked ones.
class TileReducer::Pass {
 public:
  Pass(TileReducer& tables, const TileRef& ref, const InputView& input, bool ranked)
      : tables_(tables),
        ref_(ref),
        kernels_(ranked ? *ref.plan.kernels.ranked : ref.plan.kernels),
        ranked_(ranked),
        layout_(ref.plan.layout()),
        single_tap_(tables.leading_.size() == 1),
        item_bytes_(layout_.input.elements * layout_.element_bytes),
        position_bytes_(layout_.input.length[kChannels] * layout_.element_bytes),
        columns_(tables.row_positions_ * tables.channels_),
        row_results_(ref.row_results()),
        folded_row_bytes_(ScratchPitch(WholeVectors(columns_) * kernels_.lane_bytes)),
        input_{.values = input.At(ref.tile.items.begin * item_bytes_ +
                                  tables.first_position_ * position_bytes_ +
                                  ref.tile.cells[kChannels].begin * layout_.element_bytes),
               .flip = ranked ? RankedFlip(ref.plan.kernels.flip) : kernels_.flip,
               .tail = &input.tail,
               .ahead = tables.pacer_.cursor()} {
    const bool sweeps_again = tables.leading_.taps().widest > tables.sweep_taps_;
    const int64_t spare_bytes =
        sweeps_again ? folded_row_bytes_ : tables.channels_ * kernels_.lane_bytes;
    if (sweeps_again || ref.job.second_pass == SecondPass::kFold) {
      spare_ = {tables.spare_[0].Reserve(spare_bytes), tables.spare_[1].Reserve(spare_bytes)};
    }
  }

  // Returns the first row that it has not done. Ranked kernels stop at the first batch with a NaN.
  int64_t Run(int64_t first_row, const InputView& input, Places places, Sink sink) {
    const SecondPass second_pass = ref_.job.second_pass;
    const int64_t batch = BatchRows();
    tables_.pacer_.BeginTile(ref_, InputCells(), input, Reach(batch) + OutputBytes(batch));
    const int64_t result_bytes = row_results_ * kernels_.lane_bytes;
    const Partials results = tables_.results_.Reserve(batch * ScratchPitch(result_bytes));
    const int64_t all_rows = ref_.rows();
    for (Range rows = {first_row, first_row}; rows.end < all_rows;) {
      rows = {rows.end, std::min(rows.end + batch, all_rows)};
      tables_.pacer_.BeginBatch(rows, places(rows));
      int64_t pitch = result_bytes;
      if (second_pass == SecondPass::kNone) {
        kernels_.fold(FoldArgsOf(rows, results, pitch));
      } else if (second_pass == SecondPass::kFold) {
        FoldAgain(rows, results);
      } else if (second_pass == SecondPass::kRuns) {
        ReduceRuns(rows, results);
      } else if (lookup_vectors_ > 0) {
        LookUp(rows, results);
      } else if (ReadsAlong(rows.size())) {
        ReduceAlong(rows, results);
      } else {
        pitch = ScratchPitch(pitch);
        ReduceAcross(rows, results, pitch);
      }
      const int64_t packed_rows = pitch == result_bytes ? rows.size() : 1;
      for (int64_t row = rows.begin; row < rows.end; row += packed_rows) {
        const Partials packed = results + (row - rows.begin) * pitch;
        if (ranked_ && !ref_.plan.kernels.split(packed, packed_rows * row_results_)) return row;
        sink({{row, row + packed_rows},
              packed.values,
              packed.indices,
              tables_.first_position_,
              input_.ahead});
      }
    }
    return all_rows;
  }

 private:
  int64_t BatchRows() const {
    const SecondPass second_pass = ref_.job.second_pass;
    const bool in_place = single_tap_ && second_pass != SecondPass::kFold;
    const int64_t row_lanes = std::max(in_place ? 0 : columns_, row_results_);
    const int64_t rows = std::max<int64_t>(kBatchLanes / row_lanes, 1);
    if (second_pass == SecondPass::kRuns && (in_place || rows >= kStreams))
      return RoundUp(rows, kStreams);
    if (second_pass != SecondPass::kNarrow) return rows;
    const int64_t least = Transposes() ? kernels_.lanes : 1;
    const int64_t whole = std::lcm(kSweptItems * tables_.leading_.taps().count, least);
    if (whole * row_lanes <= 2 * kBatchLanes) return RoundUp(rows, whole);
    return Transposes() ? WholeVectors(rows)
                        : std::max(rows, lookup_vectors_ > 0 ? kLeastLookupRows : 1);
  }

  // The part of each item that is read.
  Box InputCells() const {
    Box cells = ref_.tile.cells;
    for (int axis = 0; axis < kChannels; ++axis) {
      const AxisWindows& windows = tables_.axes_[axis];
      cells[axis] = {windows.origin, windows.origin + windows.extent()};
    }
    return cells;
  }

  // See Pacer::BeginTile.
  int64_t Reach(int64_t batch) const {
    const SecondPass second_pass = ref_.job.second_pass;
    if (single_tap_ && second_pass == SecondPass::kRuns) {
      return ref_.rows() < kStreams ? 0 : kStreams * item_bytes_;
    }
    if (single_tap_ && second_pass == SecondPass::kNarrow) {
      if (ref_.rows() == 1) return 0;
      if (lookup_vectors_ > 0) return (batch - 1) * item_bytes_;
      return Transposes() ? kernels_.lanes * item_bytes_ : 0;
    }
    // The first pass reads a window's rows side by side. They are in order if one axis has them
    // all.
    int64_t window = 0;
    bool in_order = true;
    for (int axis = 0; axis < ref_.job.first_trailing; ++axis) {
      const AxisWindows& windows = tables_.axes_[axis];
      in_order &= window == 0 || windows.extent() == 1;
      const int64_t width = std::min<int64_t>(windows.ends.data()[0] + 1, windows.extent());
      if (window == 0 && width > 1) window = width * windows.stride * position_bytes_;
    }
    if (in_order) window = std::min(window, SaturatingMul(tables_.sweep_taps_, RowPitch(ref_)));
    if (second_pass != SecondPass::kNarrow) return window;
    // Then the cursor goes on through the second pass, so the first has to gain on it.
    const int64_t batch_bytes =
        batch * tables_.leading_.taps().widest * columns_ * layout_.element_bytes;
    // The L1 cache cannot hold that lead, so for a small batch it is better to do without.
    if (kernels_.prefetch_cache == Cache::kL1 && batch_bytes <= 2 * kSecondPassBytes) return window;
    return window + std::min(batch_bytes, kSecondPassBytes);
  }

  // The most that a batch writes. The kernels gain on the cursor while it fetches that.
  int64_t OutputBytes(int64_t batch) const {
    return std::min(batch, ref_.rows()) * row_results_ *
           (kernels_.lane_bytes + (ref_.plan.kernels.indexed() ? int64_t{sizeof(int64_t)} : 0));
  }

  bool ReadsAlong(int64_t rows) const { return rows <= most_along_rows_; }
  // Whether a narrow job's whole batches go to `across`.
  bool Transposes() const { return lookup_vectors_ == 0 && !ReadsAlong(ref_.rows()); }

  // LookupArgs::vectors, or 0 if another kernel is quicker.
  int64_t ChooseLookup() const {
    if (ref_.job.second_pass != SecondPass::kNarrow || ref_.job.first_trailing != kLastPooled)
      return 0;
    const int64_t lanes = kernels_.lanes;
    int64_t most = kernels_.most_lookup_vectors;
    if (kernels_.indexed() && !single_tap_) most = std::min(most, kMostSecondPassVectors);
    if (most == 0 || ref_.job.windows[kLastPooled].widest() > most + kSpareLookupTaps) return 0;
    if (!tables_.lookup_vectors_) {
      tables_.lookup_vectors_ = LookupVectors(tables_.WindowsOfResults(ref_), lanes);
    }
    const int64_t vectors = *tables_.lookup_vectors_;
    // `across` handles each column and each result once, and for many rows wastes no lanes.
    const bool wastes = 2 * vectors * WholeVectors(row_results_) > 3 * (columns_ + row_results_);
    return vectors > most || (wastes && ref_.rows() >= lanes) ? 0 : vectors;
  }

  int64_t MostAlongRows() const {
    if (ref_.job.second_pass != SecondPass::kNarrow || ref_.job.first_trailing != kLastPooled)
      return 0;
    const int64_t lanes = kernels_.lanes;
    const Windows& windows = ref_.job.windows[kLastPooled];
    // `across` would mostly transpose the gaps between windows.
    if (columns_ > 8 * lanes && windows.advance() > 2 * windows.widest() + lanes) return INT64_MAX;
    // Its tables would take longer to build than they save.
    if (!tables_.across_ && ref_.rows() < lanes && row_results_ > 4 * lanes) return INT64_MAX;
    // It would leave most of its lanes idle.
    return lanes / 4;
  }

  // Rows of scratch are folded to a whole vector if the input allows, since a last vector that
  // stepped back would be stored across two cache lines.
  int64_t PaddedColumns() const {
    const int64_t last_row = (ref_.tile.items.size() - 1) * item_bytes_ +
                             tables_.leading_.last_position() * position_bytes_;
    const bool clear =
        input_.tail->IsClear(input_.values, last_row + columns_ * layout_.element_bytes);
    return clear ? WholeVectors(columns_) : columns_;
  }

  // The first pass.
  FoldArgs FoldArgsOf(Range rows, Partials out, int64_t out_row_bytes) const {
    const Taps windows = tables_.leading_.taps();
    const int64_t item = windows.count == 1 ? rows.begin : rows.begin / windows.count;
    return {.source = InputFrom(item),
            .windows = windows,
            .first_window = rows.begin - item * windows.count,
            .rows = rows.size(),
            .columns = columns_,
            .position_bytes = position_bytes_,
            .item_bytes = item_bytes_,
            .sweep_taps = tables_.sweep_taps_,
            .spare = spare_,
            .out = out,
            .out_row_bytes = out_row_bytes};
  }

  Source InputFrom(int64_t item) const {
    Source source = input_;
    source.values += item * item_bytes_;
    return source;
  }

  // Runs the first pass into scratch, of which the second pass will read `bytes`.
  Source Folded(Range rows, int64_t bytes) const {
    const Partials folded = tables_.folded_.Reserve(bytes);
    FoldArgs args = FoldArgsOf(rows, folded, folded_row_bytes_);
    args.columns = padded_columns_;
    kernels_.fold(args);
    return {.values = folded.values,
            .indices = kernels_.indexed() && !single_tap_ ? folded.indices : nullptr,
            .tail = &kNoTail,
            .ahead = input_.ahead};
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
                         .spare = spare_,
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

  void LookUp(Range rows, Partials out) const {
    const int64_t reach = (columns_ + lookup_vectors_ * kernels_.lanes) * kernels_.lane_bytes;
    const bool in_place = kernels_.native && CanReadInPlace(rows.end - 1, reach);
    kernels_.lookup(
        {.source = in_place ? InputFrom(rows.begin) : Folded(rows, rows.size() * folded_row_bytes_),
         .windows = tables_.WindowsOfResults(ref_),
         .vectors = lookup_vectors_,
         .rows = rows.size(),
         .row_bytes = in_place ? item_bytes_ : folded_row_bytes_,
         .out = out});
  }

  void ReduceAlong(Range rows, Partials out) const {
    AlongArgs args = {.windows = tables_.WindowsOfResults(ref_)};
    const int64_t reach =
        (columns_ + args.windows.widest * tables_.channels_) * kernels_.lane_bytes;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      args.source = kernels_.native && CanReadInPlace(row, reach) ? InputFrom(row)
                                                                  : Folded({row, row + 1}, reach);
      args.out = out + (row - rows.begin) * row_results_ * kernels_.lane_bytes;
      kernels_.along(args);
    }
  }

  void ReduceAcross(Range rows, Partials out, int64_t out_row_bytes) const {
    if (!tables_.across_) {
      tables_.across_ = tables_.across_tables_.Build(tables_.TrailingTaps(ref_), tables_.channels_,
                                                     ref_.plan.kernels);
    }
    AcrossArgs args = *tables_.across_;
    const int64_t capacity = WholeVectors(rows.size());
    args.rows = rows.size();
    args.out = out;
    args.out_row_bytes = out_row_bytes;
    if (CanReadInPlace(rows.begin + capacity - 1, columns_ * layout_.element_bytes)) {
      args.source = InputFrom(rows.begin);
      args.row_bytes = item_bytes_;
      return kernels_.across_input(args);
    }
    if (kernels_.compact_bytes > 0 && tables_.leading_.taps().widest <= tables_.sweep_taps_) {
      args.row_bytes = ScratchPitch(RoundUp(columns_ * kernels_.compact_bytes, kMaxVectorBytes));
      const Partials folded = tables_.folded_.Reserve(capacity * args.row_bytes);
      kernels_.fold_to_compact(FoldArgsOf(rows, folded, args.row_bytes));
      args.source = {.values = folded.values, .tail = &kNoTail, .ahead = input_.ahead};
      return kernels_.across_compact(args);
    }
    args.source = Folded(rows, capacity * folded_row_bytes_);
    args.row_bytes = folded_row_bytes_;
    kernels_.across(args);
  }

  int64_t WholeVectors(int64_t lanes) const {
    return (lanes + kernels_.lanes - 1) & -kernels_.lanes;
  }

  TileReducer& tables_;
  const TileRef& ref_;
  const Kernels& kernels_;
  bool ranked_;
  const Layout& layout_;

  // Each item has one row, which is the input as it stands.
  bool single_tap_;
  int64_t item_bytes_;
  int64_t position_bytes_;
  int64_t columns_;  // Elements in a row that the first pass reads.
  int64_t row_results_;
  int64_t folded_row_bytes_;
  Source input_;
  int64_t padded_columns_ = PaddedColumns();
  int64_t lookup_vectors_ = ChooseLookup();
  int64_t most_along_rows_ = MostAlongRows();
  std::array<Partials, 2> spare_;
};

void TileReducer::Prepare(const TileRef& ref, const Box& block) {
  const TileKey key = TileKey::Of(ref);
  const TileKey old = std::exchange(key_, {});
  // The tiles of a large plane differ only in their leading axes.
  const auto is_unchanged = [&](int axis) {
    return old.SharesCells(key, axis, axis + 1) && block_[axis] == block[axis];
  };
  bool same_rows = is_unchanged(kChannels);
  const Shape& item = ref.plan.layout().input;
  first_position_ = 0;
  row_positions_ = 1;
  int64_t stride = 1;
  for (int axis = kLastPooled; axis >= 0; stride *= item.length[axis--]) {
    AxisWindows& table = axes_[axis];
    const bool trailing = axis >= ref.job.first_trailing;
    const Range cells = ref.tile.cells[axis];
    const Windows& windows = ref.job.windows[axis];
    if (!is_unchanged(axis)) {
      const bool was_whole = std::exchange(table.whole, windows.LieIn(cells, block[axis]));
      if (was_whole && table.whole && old.SharesJob(key) &&
          windows.AreAlike(old.cells[axis], cells)) {
        table.origin = windows[cells.begin].begin;
      } else {
        table.count = cells.size();
        table.stride = stride;
        table.origin = windows.List(cells, block[axis], table.starts.Reserve(table.count),
                                    table.ends.Reserve(table.count));
        if (trailing) same_rows = false;
      }
    }
    first_position_ += table.origin * stride;
    if (trailing) row_positions_ += (table.extent() - 1) * stride;
  }
  if (!same_rows) {
    has_trailing_ = false;
    across_.reset();
    result_windows_.reset();
    lookup_vectors_.reset();
  }
  channels_ = ref.tile.cells[kChannels].size();
  sweep_taps_ = RowPitch(ref) < kLongRowBytes ? kMaxFoldSum : kLongSweepTaps;
  leading_.Build(axes_, 0, ref.job.first_trailing);
  key_ = key;
  block_ = block;
}

Taps TileReducer::TrailingTaps(const TileRef& ref) {
  if (!has_trailing_) trailing_.Build(axes_, ref.job.first_trailing, kChannels);
  has_trailing_ = true;
  return trailing_.taps();
}

const ResultWindows& TileReducer::WindowsOfResults(const TileRef& ref) {
  if (!result_windows_) {
    AxisWindows& windows = axes_[kLastPooled];
    const int64_t widest = std::min(ref.job.windows[kLastPooled].widest(), windows.extent());
    result_windows_ = result_tables_.Build(windows, widest, channels_);
  }
  return *result_windows_;
}

void TileReducer::Reduce(const TileRef& ref, const Box& block, const InputView& input,
                         Places places, Sink sink) {
  if (key_ != TileKey::Of(ref) || block_ != block) Prepare(ref, block);
  const bool ranks = ref.job.ranks && leading_.last_position() + row_positions_ <= kRanks;
  const int64_t done = ranks ? Pass(*this, ref, input, true).Run(0, input, places, sink) : 0;
  if (done < ref.rows()) Pass(*this, ref, input, false).Run(done, input, places, sink);
}

}  // namespace adaptpool::internal
