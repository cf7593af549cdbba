#include "core/cpu/passes/slider.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

namespace adaptpool::internal {
namespace {

// Results are packed this many bytes at a time, unless a row has a quarter as many itself.
constexpr int64_t kPackedBytes = 8192;

// Calls `widen(from, to)` for each step from windows of 1 term to those of `width`. A max may
// overlap its narrower windows. A sum adds single terms for what they leave over, and adds those
// first. It then rounds a cell about twice for each doubling, so some 50 times in a block at most.
template <class Widen>
void ForEachStep(int64_t width, bool adds, Widen widen) {
  if (width == 1) return;
  int64_t from = 1;
  double least_cost = INFINITY;
  for (int64_t parts = 2; width > kMostCombined && parts <= kMostCombined; ++parts) {
    const int64_t terms = parts + (adds ? width % parts : 0);
    const int64_t part = adds ? width / parts : CeilDiv(width, parts);
    // A store costs about as much as two loads.
    const double cost = static_cast<double>(terms + 2) + 4.4 * std::log(static_cast<double>(part));
    if (terms <= kMostCombined && cost < least_cost) {
      least_cost = cost;
      from = part;
    }
  }
  ForEachStep(from, adds, widen);
  widen(from, width);
}

template <typename Index>
void AddColumns(std::byte* indices, int64_t columns, int64_t channels) {
  auto* index = reinterpret_cast<Index*>(indices);
  for (Index column = 0; channels == 1 && column < columns; ++column) index[column] += column;
  for (Index column = 0; channels > 1 && column < columns; ++column) {
    for (int64_t channel = 0; channel < channels; ++channel) *index++ += column;
  }
}

}  // namespace

void Slider::LayOut(const TileRef& ref, const Box& block) {
  item_pitch_ = lanes_ = ref.tile.bins[kChannels].size();
  lead_ = 0;
  for (int i = kLastPooled; i >= 0; --i) {
    const FixedAxis pool = ref.group.windows[i].AsFixed();
    const int64_t reach = (ref.tile.bins[i].size() - 1) * pool.stride;
    const int64_t start = ref.tile.bins[i].begin * pool.stride - pool.padding;
    const int64_t end = start + reach + pool.span();
    Axis& axis = axes_[i] = {.cells = Intersect({start, end}, block[i]), .kernel = pool.kernel};
    const auto trimmed = [&](int64_t outside) {
      const int64_t terms = std::max<int64_t>(outside - reach, 0) / pool.dilation;
      axis.kernel -= terms;
      return outside - terms * pool.dilation;
    };
    axis.before = trimmed(axis.cells.begin - start);
    axis.gap = std::max(axis.before, trimmed(end - axis.cells.end));
    axis.pitch = item_pitch_;
    axis.bin_pitch = pool.stride * axis.pitch;
    axis.term_pitch = pool.dilation * axis.pitch;
    lead_ += axis.before * axis.pitch;
    lanes_ += reach * axis.pitch + (axis.kernel - 1) * axis.term_pitch;
    item_pitch_ *= axis.cells.size() + axis.gap;
  }
  lanes_ += (ref.tile.items.size() - 1) * item_pitch_;
}

// A first pass over windows of one term widens the cells, flips them and leaves some out. Each term
// is a row of cells if that is dense, and otherwise one position of a row.
void Slider::Load(const TileRef& ref, const InputView& input, int64_t lane_bytes, Partials cells,
                  Tallies tallies) {
  const Kernels& kernels = ref.plan.kernels;
  const Layout& layout = ref.plan.layout();
  const CellFilter& filter = ref.plan.geometry.filter;
  const int64_t all_channels = layout.input.length[kChannels];
  const int64_t channels = ref.tile.bins[kChannels].size();
  const bool by_rows = channels == all_channels && !filter.spans_channels;
  const int listed = by_rows ? 1 : kLastPooled;
  const int64_t count = axes_[listed].cells.size();
  const int64_t width = axes_[kLastPooled].cells.size();
  terms_.resize(count);
  bounds_.resize(count + 1);
  std::iota(bounds_.begin(), bounds_.end(), 0);
  RowArgs args = {.source = {.flip = kernels.flip, .tail = &input.tail, .prefetch_distance = 8192},
                  .windows = {terms_.data(), bounds_.data(), count, 1},
                  .rows = count,
                  .columns = by_rows ? width * channels : channels,
                  .position_bytes = all_channels * layout.element_bytes,
                  .item_bytes = layout.input.elements * layout.element_bytes,
                  .sweep_terms = kMaxRowSum,
                  .out_row_bytes = axes_[listed].pitch * lane_bytes};
  const int64_t first = layout.input.Offset({axes_[0].cells.begin, axes_[1].cells.begin,
                                             axes_[2].cells.begin, ref.tile.bins[kChannels].begin});
  const auto step = static_cast<int32_t>(layout.input.stride[listed] / all_channels);
  const Box sheets = {Range{0, ref.tile.items.size()},
                      {0, axes_[0].cells.size()},
                      {0, by_rows ? 1 : axes_[1].cells.size()},
                      {0, 1}};
  ForEachPoint(sheets, [&](const PerAxis<int64_t>& sheet) {
    const auto [item, z, y, unused] = sheet;
    const auto position = static_cast<int32_t>(layout.input.Offset({z, y, 0, 0}) / all_channels);
    for (int32_t i = 0; i < count; ++i) terms_[i] = position + i * step;
    const int64_t at =
        (lead_ + item * item_pitch_ + z * axes_[0].pitch + y * axes_[1].pitch) * lane_bytes;
    args.source.values = input.At(((ref.tile.items.begin + item) * layout.input.elements + first) *
                                  layout.element_bytes);
    args.out = cells + at;
    if (ref.plan.keeps_rows) {
      ReduceKeptRows(ref, args, ref.tile.items.begin + item, first, nullptr, tallies + at);
    } else {
      (lane_bytes < kernels.lane_bytes ? kernels.reduce_rows_to_compact
                                       : kernels.reduce_rows)(args);
    }
    for (int64_t row = 0; by_rows && kernels.indexed() && row < count; ++row) {
      (lane_bytes == 4
           ? AddColumns<int32_t>
           : AddColumns<int64_t>)(args.out.indices + row * args.out_row_bytes, width, channels);
    }
    return true;
  });
}

void Slider::ClearGaps(const TileRef& ref, const SlidingKernels& kernels, Partials cells) const {
  kernels.clear(cells, lead_, 1, 0);
  const int64_t laid_out = ref.tile.items.size() * item_pitch_;
  for (const Axis& axis : axes_) {
    const int64_t period = (axis.cells.size() + axis.gap) * axis.pitch;
    kernels.clear(cells + (lead_ + axis.cells.size() * axis.pitch) * kernels.lane_bytes,
                  axis.gap * axis.pitch, laid_out / period, period * kernels.lane_bytes);
  }
}

Partials Slider::Slide(const SlidingKernels& kernels, bool adds, uint64_t flip,
                       Partials cells) const {
  int64_t lanes = lanes_;
  const int64_t last_lanes = std::accumulate(
      axes_.begin(), axes_.end(), lanes,
      [](int64_t left, const Axis& axis) { return left - (axis.kernel - 1) * axis.term_pitch; });
  // The outermost axis goes first, since it leaves the fewest lanes for the others.
  for (const Axis& axis : axes_) {
    const int64_t term_bytes = axis.term_pitch * kernels.lane_bytes;
    const Partials single = cells;
    ForEachStep(axis.kernel, adds, [&](int64_t from, int64_t to) {
      std::array<Partials, kMostCombined> terms;
      size_t count = 0;
      const int64_t parts = adds ? to / from : CeilDiv(to, from);
      for (int64_t term = parts * from; term < to; ++term)
        terms[count++] = single + term * term_bytes;
      for (int64_t part = 0; part < parts; ++part)
        terms[count++] = cells + std::min(part * from, to - from) * term_bytes;
      // Only a sum needs its single terms again, and it has no use for the other array.
      if (adds && from == 1 && to < axis.kernel) std::swap(cells.values, cells.indices);
      lanes -= (to - from) * axis.term_pitch;
      kernels.combine(std::span(terms).first(count), lanes, lanes == last_lanes ? flip : 0, cells);
    });
  }
  if (lanes_ == last_lanes && flip != 0) kernels.combine({{cells, cells}}, lanes, flip, cells);
  return cells;
}

void Slider::Emit(const TileRef& ref, int64_t lane_bytes, Partials windows, Tallies tallies,
                  Sink sink) const {
  const Box& bins = ref.tile.bins;
  const Shape& item = ref.plan.layout().input;
  const bool indexed = ref.plan.kernels.indexed();
  const int64_t row_bytes = ref.row_results() * lane_bytes;
  ResultRows rows = {.index_base = item.Offset({axes_[0].cells.begin, axes_[1].cells.begin,
                                                axes_[2].cells.begin, 0}) /
                                   item.length[kChannels],
                     .finished = lane_bytes < ref.plan.kernels.lane_bytes};
  // A run is the results that lie end to end here.
  const bool steps_by_one = axes_[kLastPooled].bin_pitch == axes_[kLastPooled].pitch;
  const int64_t runs = steps_by_one ? 1 : bins[kLastPooled].size();
  const int64_t run_bytes = Volume(bins, kLastPooled) / runs * lane_bytes;
  const bool in_place = run_bytes >= std::max(row_bytes, kPackedBytes / 4);
  ThreadScratch& scratch = ThreadScratch::Get();
  const int64_t room = in_place ? 0 : kPackedBytes + Volume(bins, kLastPooled) * lane_bytes;
  const Partials packed = scratch.results.Reserve(room);
  const auto [counts, extra_sums] = tallies;
  Tallies packed_tallies;
  if (counts != nullptr) packed_tallies.counts = scratch.counts.Reserve(room);
  if (extra_sums.values != nullptr) packed_tallies.extra_sums = scratch.extra_sums.Reserve(room);
  const auto emit = [&](Partials from, Tallies theirs, int64_t bytes) {
    rows.rows = {rows.rows.end, rows.rows.end + bytes / row_bytes};
    rows.values = from.values;
    rows.indices = from.indices;
    rows.counts = theirs.counts;
    rows.extra_sums = theirs.extra_sums.values;
    sink(rows);
  };
  int64_t filled = 0;
  ForEachPoint(
      {Range{0, ref.tile.items.size()}, {0, bins[0].size()}, {0, bins[1].size()}, {0, 1}},
      [&](const PerAxis<int64_t>& row) {
        int64_t at =
            (row[0] * item_pitch_ + row[1] * axes_[0].bin_pitch + row[2] * axes_[1].bin_pitch) *
            lane_bytes;
        for (int64_t run = 0; run < runs; ++run, at += axes_[kLastPooled].bin_pitch * lane_bytes) {
          if (in_place) {
            emit(windows + at, tallies + at, run_bytes);
            continue;
          }
          std::memcpy(packed.values + filled, windows.values + at, run_bytes);
          if (indexed) std::memcpy(packed.indices + filled, windows.indices + at, run_bytes);
          if (counts != nullptr)
            std::memcpy(packed_tallies.counts + filled, counts + at, run_bytes);
          if (extra_sums.values != nullptr)
            std::memcpy(packed_tallies.extra_sums.values + filled, extra_sums.values + at,
                        run_bytes);
          filled += run_bytes;
        }
        if (filled >= kPackedBytes) emit(packed, packed_tallies, std::exchange(filled, 0));
        return true;
      });
  if (filled > 0) emit(packed, packed_tallies, filled);
}

void Slider::Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink) {
  LayOut(ref, block);
  const CpuPlan& plan = ref.plan;
  const bool compacts = plan.sliding_compact.lane_bytes > 0 && Volume(ref.tile.blocks) == 1;
  const SlidingKernels& kernels = compacts ? plan.sliding_compact : plan.sliding;
  const bool adds = Adds(plan.geometry.reduction);
  const int64_t bytes = (lead_ + ref.tile.items.size() * item_pitch_) * kernels.lane_bytes;
  PartialsScratch* const scratch = ThreadScratch::Get().slid;
  const Partials cells = scratch[0].Reserve(bytes);
  const Partials counts = plan.counts_cells ? scratch[1].Reserve(bytes) : Partials();
  const Partials extra_sums = plan.geometry.has_extra_sums ? scratch[2].Reserve(bytes) : Partials();

  Load(ref, input, kernels.lane_bytes, cells, {counts.values, extra_sums});
  ClearGaps(ref, kernels, cells);
  const Partials windows = Slide(kernels, adds, compacts ? plan.kernels.flip : 0, cells);
  const auto slide_sums = [&](Partials sums) {
    if (sums.values == nullptr) return sums;
    ClearGaps(ref, plan.sliding_counts, sums);
    return Slide(plan.sliding_counts, /*adds=*/true, 0, sums);
  };
  Emit(ref, kernels.lane_bytes, windows, {slide_sums(counts).values, slide_sums(extra_sums)}, sink);
  for (int i = 0; i < 3; ++i) scratch[i].Trim(kMostKeptScratch);
}

}  // namespace adaptpool::internal
