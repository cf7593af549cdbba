#include "core/cpu/passes/slider.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "core/cpu/passes/kept_rows.h"
#include "core/cpu/tiles/scratch.h"

namespace adaptpool::internal {
namespace {

// Lanes are loaded and slid about this many bytes at a time.
constexpr int64_t kPieceBytes = 8192;
// Results are packed this many bytes at a time, unless a row has a quarter as many itself.
constexpr int64_t kPackedBytes = 8192;

template <typename Index>
void AddColumns(std::byte* indices, int64_t columns, int64_t channels) {
  auto* index = reinterpret_cast<Index*>(indices);
  for (Index column = 0; channels == 1 && column < columns; ++column) index[column] += column;
  for (Index column = 0; channels > 1 && column < columns; ++column) {
    for (int64_t channel = 0; channel < channels; ++channel) *index++ += column;
  }
}

}  // namespace

// One tile in one block.
class Slider::Pass {
 public:
  Pass(Slider& slider, const TileRef& ref, const Box& block, const SlidingKernels& kernels,
       Sink sink)
      : slider_(slider),
        ref_(ref),
        sink_(sink),
        layout_(ref, block, kernels.lane_bytes),
        lane_bytes_(kernels.lane_bytes) {
    const CpuPlan& plan = ref.plan;
    const bool compacts = &kernels == &plan.sliding_compact;
    lanes_ = std::span(slider.lanes_).first(1 + plan.geometry.tallies());
    ThreadScratch& scratch = ThreadScratch::Get();
    for (size_t i = 0; i < lanes_.size(); ++i) {
      cells_[i] = scratch.slid[i].Reserve(layout_.laid_out * lane_bytes_);
      packed_[i] = scratch.packed[i].Reserve(kPackedBytes +
                                             Volume(ref.tile.bins, kLastPooled) * lane_bytes_);
      lanes_[i].Begin(layout_, i == 0 ? kernels : plan.sliding_counts,
                      i > 0 || Adds(plan.geometry.reduction), compacts ? plan.kernels.flip : 0,
                      cells_[i]);
    }
    const Shape& item = plan.layout().input;
    rows_ = {.index_base = item.Offset({axes_[0].cells.begin, axes_[1].cells.begin,
                                        axes_[2].cells.begin, 0}) /
                           item.length[kChannels],
             .finished = compacts};
  }

  void Run(const InputView& input) {
    Load(input);
    Slide(layout_.laid_out);
    if (filled_ > 0) Give(packed_, filled_);
    for (PartialsScratch& used : ThreadScratch::Get().slid) used.Trim(kMostKeptScratch);
  }

 private:
  using Arrays = std::array<Partials, 3>;

  // A first pass over windows of one term widens the cells, flips them and leaves some out. Each
  // term is part of a row of cells if that is dense, and otherwise one position of a row.
  void Load(const InputView& input) {
    const Layout& layout = ref_.plan.layout();
    const int64_t all_channels = layout.input.length[kChannels];
    const int64_t channels = ref_.tile.bins[kChannels].size();
    const bool by_rows = channels == all_channels && !ref_.plan.geometry.filter.spans_channels;
    const int listed = by_rows ? 1 : kLastPooled;
    const int64_t count = axes_[listed].cells.size();
    const int64_t width = by_rows ? axes_[kLastPooled].cells.size() : 1;
    const int64_t piece_positions = CeilDiv(kPieceBytes, channels * lane_bytes_);
    const int64_t piece_width = width < 2 * piece_positions ? width : piece_positions;
    const int64_t piece_terms = std::min(CeilDiv(piece_positions, width), count);
    slider_.terms_.resize(piece_terms);
    slider_.bounds_.resize(piece_terms + 1);
    std::iota(slider_.bounds_.begin(), slider_.bounds_.end(), 0);
    const int64_t step = layout.input.stride[listed] / all_channels;
    const int64_t position_bytes = all_channels * layout.element_bytes;
    RowArgs args = {.source = {.flip = ref_.plan.kernels.flip,
                               .tail = &input.tail,
                               .prefetch_distance =
                                   RoundUp(kPieceBytes, count > 1 ? step * position_bytes : 1)},
                    .position_bytes = position_bytes,
                    .item_bytes = layout.input.elements * layout.element_bytes,
                    .sweep_terms = kMaxRowSum,
                    .out_row_bytes = axes_[listed].pitch * lane_bytes_};
    const int64_t first = rows_.index_base * all_channels + ref_.tile.bins[kChannels].begin;
    const Box sheets = {Range{0, ref_.tile.items.size()},
                        {0, axes_[0].cells.size()},
                        {0, by_rows ? 1 : axes_[1].cells.size()},
                        {0, CeilDiv(count, piece_terms)}};
    ForEachPoint(sheets, [&](const PerAxis<int64_t>& sheet) {
      const auto [item, z, y, piece] = sheet;
      const int64_t term = piece * piece_terms;
      const int64_t position = layout.input.Offset({z, y, 0, 0}) / all_channels + term * step;
      const int64_t lane = layout_.lead + item * layout_.item_pitch + z * axes_[0].pitch +
                           y * axes_[1].pitch + term * axes_[listed].pitch;
      args.source.values = input.At(
          ((ref_.tile.items.begin + item) * layout.input.elements + first) * layout.element_bytes);
      args.rows = std::min(piece_terms, count - term);
      args.windows = {slider_.terms_.data(), slider_.bounds_.data(), args.rows, 1};
      for (int64_t x = 0; x < width; x += piece_width) {
        if ((lane + x * channels - slid_) * lane_bytes_ >= kPieceBytes) Slide(lane + x * channels);
        for (int64_t i = 0; i < args.rows; ++i)
          slider_.terms_[i] = static_cast<int32_t>(position + i * step + x);
        args.columns = std::min(piece_width, width - x) * channels;
        LoadPiece(args, ref_.tile.items.begin + item, first, (lane + x * channels) * lane_bytes_);
      }
      return true;
    });
  }

  void LoadPiece(RowArgs& args, int64_t item, int64_t first, int64_t at) const {
    const Kernels& kernels = ref_.plan.kernels;
    args.out = cells_[0] + at;
    if (ref_.plan.keeps_rows) {
      ReduceKeptRows(ref_, args, item, first, nullptr, Tallies{cells_[1].values, cells_[2]} + at);
    } else {
      (rows_.finished ? kernels.reduce_rows_to_compact : kernels.reduce_rows)(args);
    }
    const int64_t channels = ref_.tile.bins[kChannels].size();
    for (int64_t row = 0; kernels.indexed() && args.columns > channels && row < args.rows; ++row) {
      (lane_bytes_ == 4 ? AddColumns<int32_t>
                        : AddColumns<int64_t>)(args.out.indices + row * args.out_row_bytes,
                                               args.columns / channels, channels);
    }
  }

  // Slides the cells before lane `loaded`, and takes the rows of windows that this completes.
  void Slide(int64_t loaded) {
    slid_ = loaded;
    int64_t done = loaded;
    for (SlidingLanes& lanes : lanes_) done = std::min(done, lanes.Advance(loaded));
    const Box& bins = ref_.tile.bins;
    const Box rows = {
        Range{0, ref_.tile.items.size()}, {0, bins[0].size()}, {0, bins[1].size()}, {0, 1}};
    const int64_t extent =
        (bins[kLastPooled].size() - 1) * axes_[kLastPooled].bin_pitch + bins[kChannels].size();
    for (; has_rows_; has_rows_ = NextPoint(rows, row_)) {
      const int64_t lane = row_[0] * layout_.item_pitch + row_[1] * axes_[0].bin_pitch +
                           row_[2] * axes_[1].bin_pitch;
      if (lane + extent > done) return;
      TakeRow(lane * lane_bytes_);
    }
  }

  void TakeRow(int64_t at) {
    const Box& bins = ref_.tile.bins;
    // A run is the results that lie end to end here.
    const bool steps_by_one = axes_[kLastPooled].bin_pitch == axes_[kLastPooled].pitch;
    const int64_t runs = steps_by_one ? 1 : bins[kLastPooled].size();
    const int64_t run_bytes = Volume(bins, steps_by_one ? kLastPooled : kChannels) * lane_bytes_;
    const bool in_place = run_bytes >= std::max(ref_.row_results() * lane_bytes_, kPackedBytes / 4);
    for (int64_t run = 0; run < runs; ++run, at += axes_[kLastPooled].bin_pitch * lane_bytes_) {
      Arrays windows;
      for (size_t i = 0; i < lanes_.size(); ++i) {
        windows[i] = lanes_[i].windows() + at;
        if (!in_place) std::memcpy(packed_[i].values + filled_, windows[i].values, run_bytes);
      }
      if (in_place) {
        Give(windows, run_bytes);
        continue;
      }
      if (ref_.plan.kernels.indexed())
        std::memcpy(packed_[0].indices + filled_, windows[0].indices, run_bytes);
      filled_ += run_bytes;
    }
    if (filled_ >= kPackedBytes) Give(packed_, std::exchange(filled_, 0));
  }

  void Give(const Arrays& results, int64_t bytes) {
    rows_.rows = {rows_.rows.end, rows_.rows.end + bytes / (ref_.row_results() * lane_bytes_)};
    rows_.values = results[0].values;
    rows_.indices = results[0].indices;
    rows_.counts = results[1].values;
    rows_.extra_sums = results[2].values;
    sink_(rows_);
  }

  Slider& slider_;
  const TileRef& ref_;
  Sink sink_;
  SlidLayout layout_;
  const std::array<SlidLayout::Axis, kChannels>& axes_ = layout_.axes;
  int64_t lane_bytes_;
  std::span<SlidingLanes> lanes_;
  Arrays cells_;
  int64_t slid_ = 0;  // The lanes that were loaded when it last slid.

  // The next row of windows to take, the rows that were last given, and those packed since.
  PerAxis<int64_t> row_ = {};
  bool has_rows_ = true;
  ResultRows rows_;
  Arrays packed_;
  int64_t filled_ = 0;
};

void Slider::Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink) {
  const bool compacts = ref.plan.sliding_compact.lane_bytes > 0 && Volume(ref.tile.blocks) == 1;
  Pass(*this, ref, block, compacts ? ref.plan.sliding_compact : ref.plan.sliding, sink).Run(input);
}

}  // namespace adaptpool::internal
