#include "core/cpu/tiles/tile_reducer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/base/arithmetic.h"

namespace adaptpool::internal {
namespace {

// The rows of a vector are read or written side by side. At such distances from each other they
// would fill one or two sets of the L1 cache.
bool Collides(int64_t row_bytes) { return row_bytes % 2048 == 0; }

int64_t ScratchPitch(int64_t row_bytes) {
  return row_bytes + (Collides(row_bytes) ? kCacheLine : 0);
}

const InputTail kNoTail;

}  // namespace

// Takes a tile's rows through one table of kernels: the plan's, or its ranked ones.
//
// A batch takes about a microsecond, so what does not change is worked out before the first.
class TileReducer::Pass {
 public:
  Pass(TileReducer& owner, const TileRef& ref, const InputView& input, bool ranked)
      : owner_(owner),
        tables_(owner.tables_),
        ref_(ref),
        kernels_(ranked ? *ref.plan.kernels.ranked : ref.plan.kernels),
        ranked_(ranked),
        choice_(owner.ChoiceFor(ref, kernels_)),
        layout_(ref.plan.layout()),
        input_{.values = input.At(ref.tile.items.begin * item_bytes_ +
                                  tables_.first_position() * position_bytes_ +
                                  ref.tile.cells[kChannels].begin * layout_.element_bytes),
               .indices = nullptr,
               .flip = ranked ? RankedFlip(ref.plan.kernels.flip) : kernels_.flip,
               .tail = &input.tail,
               .ahead = owner.prefetch_.cursor()},
        fold_{.source = input_,
              .windows = tables_.leading().terms(),
              .columns = columns_,
              .position_bytes = position_bytes_,
              .item_bytes = item_bytes_,
              .sweep_terms = tables_.sweep_terms()} {
    if (!tables_.sweeps_once() || choice_.kernel == SecondKernel::kRows) {
      const int64_t bytes =
          tables_.sweeps_once() ? tables_.channels() * kernels_.lane_bytes : folded_row_bytes_;
      fold_.spare = {owner.spare_[0].Reserve(bytes), owner.spare_[1].Reserve(bytes)};
    }
  }

  // Returns the first row that it has not done. Ranked kernels stop at the first batch with a NaN.
  int64_t Run(int64_t first_row, const InputView& input, const Extent& next, Places places,
              Sink sink) {
    const int64_t batch = choice_.batch_rows;
    owner_.prefetch_.BeginTile(ref_, OwnExtent(), next, input, choice_.lead);
    const Partials results = owner_.results_.Reserve(batch * ScratchPitch(result_bytes_));
    const int64_t all_rows = ref_.rows();
    for (Range rows = {first_row, first_row}; rows.end < all_rows;) {
      rows = {rows.end, std::min(rows.end + batch, all_rows)};
      owner_.prefetch_.BeginBatch(rows, places(rows));
      const int64_t pitch = Reduce(rows, results);
      const int64_t packed_rows = pitch == result_bytes_ ? rows.size() : 1;
      for (int64_t row = rows.begin; row < rows.end; row += packed_rows) {
        const Partials packed = results + (row - rows.begin) * pitch;
        if (ranked_ && !ref_.plan.kernels.split(packed, packed_rows * row_results_)) return row;
        sink({{row, row + packed_rows},
              packed.values,
              packed.indices,
              tables_.first_position(),
              input_.ahead});
      }
    }
    return all_rows;
  }

 private:
  // Returns the distance between the rows of `out`.
  int64_t Reduce(Range rows, Partials out) {
    switch (choice_.kernel) {
      case SecondKernel::kNone:
        kernels_.reduce_rows(FirstPass(rows, columns_, out, result_bytes_));
        break;
      case SecondKernel::kRows:
        FoldAgain(rows, out);
        break;
      case SecondKernel::kWide:
        ReduceRuns(rows, out);
        break;
      case SecondKernel::kPermute:
        LookUp(rows, out);
        break;
      case SecondKernel::kTransposed:
        if (rows.size() > choice_.most_gathered_rows) {
          ReduceAcross(rows, out);
          return ScratchPitch(result_bytes_);
        }
        [[fallthrough]];
      case SecondKernel::kGather:
        ReduceAlong(rows, out);
        break;
    }
    return result_bytes_;
  }

  // Extent::Of, from the tables.
  Extent OwnExtent() const {
    Box cells = ref_.tile.cells;
    for (int axis = 0; axis < kChannels; ++axis) {
      const AxisWindows& windows = tables_.axis(axis);
      cells[axis] = {windows.origin, windows.origin + windows.extent()};
    }
    return {ref_.tile.items, cells, Extent::IsInStep(ref_.tile)};
  }

  // Rows of scratch are folded to a whole vector if the input allows, since a last vector that
  // stepped back would be stored transposed two cache lines.
  int64_t PaddedColumns() const {
    const int64_t last_row = (ref_.tile.items.size() - 1) * item_bytes_ +
                             tables_.leading().last_position() * position_bytes_;
    const bool clear =
        input_.tail->IsClear(input_.values, last_row + columns_ * layout_.element_bytes);
    return clear ? kernels_.WholeVectors(columns_) : columns_;
  }

  const RowArgs& FirstPass(Range rows, int64_t columns, Partials out, int64_t out_row_bytes) {
    const int64_t windows = fold_.windows.count;
    const int64_t item = windows == 1 ? rows.begin : rows.begin / windows;
    fold_.source.values = input_.values + item * item_bytes_;
    fold_.first_window = rows.begin - item * windows;
    fold_.rows = rows.size();
    fold_.columns = columns;
    fold_.out = out;
    fold_.out_row_bytes = out_row_bytes;
    return fold_;
  }

  // Each of these three sets what a second pass reads, and returns the distance between its rows.
  int64_t ReadInPlace(int64_t row) {
    source_ = input_;
    source_.values += row * item_bytes_;
    return item_bytes_;
  }

  // The second pass may read `bytes` of scratch.
  int64_t Fold(Range rows, int64_t bytes) {
    const Partials folded = owner_.folded_.Reserve(bytes);
    const bool has_indices = kernels_.indexed() && !tables_.single_term();
    source_ = {folded.values, has_indices ? folded.indices : nullptr, 0, &kNoTail, input_.ahead};
    kernels_.reduce_rows(FirstPass(rows, padded_columns_, folded, folded_row_bytes_));
    return folded_row_bytes_;
  }

  // The second pass may read `capacity` rows, and `reach` bytes more.
  int64_t FoldToCompact(Range rows, int64_t capacity, int64_t reach) {
    const int64_t pitch = ScratchPitch(RoundUp(columns_ * kernels_.compact_bytes, kMaxVectorBytes));
    const Partials folded = owner_.folded_.Reserve(capacity * pitch + reach);
    source_ = {folded.values, nullptr, 0, &kNoTail, input_.ahead};
    kernels_.reduce_rows_to_compact(FirstPass(rows, columns_, folded, pitch));
    return pitch;
  }

  int64_t Fold(Range rows) { return Fold(rows, rows.size() * folded_row_bytes_); }

  // Whether the second pass can read `bytes` of the input itself, from `row` on.
  bool CanReadInPlace(int64_t row, int64_t bytes) const {
    return tables_.single_term() &&
           input_.tail->IsClear(input_.values,
                                SaturatingAdd(SaturatingMul(row, item_bytes_), bytes));
  }

  // Each folded row is an item of [position][channel].
  void FoldAgain(Range rows, Partials out) {
    const WindowLists windows = tables_.Trailing(ref_);
    const int64_t channel_bytes = tables_.channels() * kernels_.lane_bytes;
    const int64_t pitch = Fold(rows);
    kernels_.reduce_rows_of_lanes({.source = source_,
                                   .windows = windows,
                                   .first_window = 0,
                                   .rows = rows.size() * windows.count,
                                   .columns = tables_.channels(),
                                   .position_bytes = channel_bytes,
                                   .item_bytes = pitch,
                                   .sweep_terms = kMaxRowSum,
                                   .spare = fold_.spare,
                                   .out = out,
                                   .out_row_bytes = channel_bytes});
  }

  SpanArgs ArgsOf(Range rows, int64_t pitch, Partials out) const {
    return {.source = source_,
            .windows = tables_.axis(kLastPooled).spans(),
            .channels = tables_.channels(),
            .rows = rows.size(),
            .row_bytes = pitch,
            .out = out};
  }

  void ReduceRuns(Range rows, Partials out) {
    if (tables_.single_term()) {
      return kernels_.wide_of_input(ArgsOf(rows, ReadInPlace(rows.begin), out));
    }
    kernels_.wide(ArgsOf(rows, Fold(rows), out));
  }

  void LookUp(Range rows, Partials out) {
    const int64_t beyond = choice_.permute_vectors * kernels_.lanes * kernels_.lane_bytes;
    int64_t pitch = 0;
    if (kernels_.native && CanReadInPlace(rows.end - 1, columns_ * kernels_.lane_bytes + beyond)) {
      pitch = ReadInPlace(rows.begin);
    } else {
      pitch = Fold(rows);
    }
    const ResultWindows& windows = tables_.WindowsOfResults(ref_);
    kernels_.permute({.source = source_,
                      .windows = windows,
                      .vectors = choice_.permute_vectors,
                      .rows = rows.size(),
                      .row_bytes = pitch,
                      .out = out});
  }

  void ReduceAlong(Range rows, Partials out) {
    const ResultWindows& windows = tables_.WindowsOfResults(ref_);
    const int64_t reach = (columns_ + windows.widest * tables_.channels()) * kernels_.lane_bytes;
    for (int64_t row = rows.begin; row < rows.end; ++row, out = out + result_bytes_) {
      if (kernels_.native && CanReadInPlace(row, reach)) {
        ReadInPlace(row);
      } else {
        Fold({row, row + 1}, reach);
      }
      kernels_.gather({.source = source_, .windows = windows, .out = out});
    }
  }

  void ReduceAcross(Range rows, Partials out) {
    TransposedArgs args = tables_.Transposed(ref_);
    const int64_t capacity = kernels_.WholeVectors(rows.size());
    args.rows = rows.size();
    args.out = out;
    args.out_row_bytes = ScratchPitch(result_bytes_);
    auto* transposed = kernels_.transposed;
    if (CanReadInPlace(rows.begin + capacity - 1, columns_ * layout_.element_bytes)) {
      args.row_bytes = ReadInPlace(rows.begin);
      transposed = kernels_.transposed_of_input;
    } else if (choice_.compacts) {
      args.row_bytes = FoldToCompact(rows, capacity, 0);
      transposed = kernels_.transposed_of_compact;
    } else {
      args.row_bytes = Fold(rows, capacity * folded_row_bytes_);
    }
    args.source = source_;
    transposed(args);
  }

  TileReducer& owner_;
  TileTables& tables_;
  const TileRef& ref_;
  const Kernels& kernels_;
  bool ranked_;
  const KernelChoice& choice_;
  const Layout& layout_;

  int64_t item_bytes_ = layout_.input.elements * layout_.element_bytes;
  int64_t position_bytes_ = layout_.input.length[kChannels] * layout_.element_bytes;
  int64_t columns_ = tables_.columns();
  int64_t row_results_ = ref_.row_results();
  int64_t result_bytes_ = row_results_ * kernels_.lane_bytes;
  int64_t folded_row_bytes_ = ScratchPitch(kernels_.WholeVectors(columns_) * kernels_.lane_bytes);
  Source input_;
  int64_t padded_columns_ = PaddedColumns();
  RowArgs fold_;
  Source source_;  // Of the batch's second pass.
};

const KernelChoice& TileReducer::ChoiceFor(const TileRef& ref, const Kernels& kernels) {
  if (choice_kernels_ != &kernels || choice_rows_ != ref.rows()) {
    choice_ = KernelChoice::For(ref, kernels, tables_);
    choice_kernels_ = &kernels;
    choice_rows_ = ref.rows();
  }
  return choice_;
}

void TileReducer::Reduce(const TileRef& ref, const Box& block, const InputView& input,
                         const Extent& next, Places places, Sink sink) {
  if (!tables_.AreFor(ref, block)) {
    choice_kernels_ = nullptr;
    tables_.Build(ref, block);
  }
  const bool ranks =
      ref.group.ranks && tables_.leading().last_position() + tables_.row_positions() <= kRanks;
  const int64_t done = ranks ? Pass(*this, ref, input, true).Run(0, input, next, places, sink) : 0;
  if (done < ref.rows()) Pass(*this, ref, input, false).Run(done, input, next, places, sink);
}

}  // namespace adaptpool::internal
