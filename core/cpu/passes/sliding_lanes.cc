#include "core/cpu/passes/sliding_lanes.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

namespace adaptpool::internal {
namespace {

// Calls `widen(from, to)` for each step from windows of 1 term to those of `width`. A max may
// overlap its narrower windows. A sum adds single terms for what they leave over, and adds those
// first. It then rounds a cell about twice for each doubling, so some 50 times in a block at most.
//
// Windows that are a multiple of `aligned` wide lie whole vectors apart. A load across two cache
// lines costs nearly two.
template <class Widen>
void ForEachStep(int64_t width, bool adds, int64_t aligned, Widen widen) {
  if (width == 1) return;
  int64_t from = 1;
  double least_cost = INFINITY;
  for (int64_t parts = 2; width > kMostCombined && parts <= kMostCombined; ++parts) {
    int64_t part = adds ? width / parts : CeilDiv(width, parts);
    if (!adds && part >= aligned) part = RoundUp(part, aligned);
    const int64_t terms = adds ? parts + width % parts : CeilDiv(width, part);
    // A store costs about as much as two loads.
    const double cost = static_cast<double>(terms + 2) + 4.4 * std::log(static_cast<double>(part)) -
                        (part % aligned == 0 ? 2 : 0);
    if (terms <= kMostCombined && cost < least_cost) {
      least_cost = cost;
      from = part;
    }
  }
  ForEachStep(from, adds, aligned, widen);
  widen(from, width);
}

}  // namespace

SlidLayout::SlidLayout(const TileRef& ref, const Box& block, int64_t lane_bytes)
    : item_pitch(ref.tile.bins[kChannels].size()), lanes(item_pitch) {
  for (int i = kLastPooled; i >= 0; --i) {
    const FixedAxis pool = ref.group.windows[i].AsFixed();
    const int64_t reach = (ref.tile.bins[i].size() - 1) * pool.stride;
    const int64_t start = ref.tile.bins[i].begin * pool.stride - pool.padding;
    const int64_t end = start + reach + pool.span();
    Axis& axis = axes[i] = {.cells = Intersect({start, end}, block[i]), .kernel = pool.kernel};
    const auto trimmed = [&](int64_t outside) {
      const int64_t terms = std::max<int64_t>(outside - reach, 0) / pool.dilation;
      axis.kernel -= terms;
      return outside - terms * pool.dilation;
    };
    axis.before = trimmed(axis.cells.begin - start);
    axis.gap = std::max(axis.before, trimmed(end - axis.cells.end));
    axis.pitch = item_pitch;
    // Long rows lie whole vectors apart.
    const int64_t aligned = kMaxVectorBytes / std::gcd(axis.pitch * lane_bytes, kMaxVectorBytes);
    if (axis.cells.size() >= 8 * aligned)
      axis.gap = RoundUp(axis.cells.size() + axis.gap, aligned) - axis.cells.size();
    axis.bin_pitch = pool.stride * axis.pitch;
    axis.term_pitch = pool.dilation * axis.pitch;
    lead += axis.before * axis.pitch;
    lanes += reach * axis.pitch + (axis.kernel - 1) * axis.term_pitch;
    item_pitch *= axis.cells.size() + axis.gap;
  }
  lanes += (ref.tile.items.size() - 1) * item_pitch;
  laid_out = lead + ref.tile.items.size() * item_pitch;
}

void SlidingLanes::Begin(const SlidLayout& layout, const SlidingKernels& kernels, bool adds,
                         uint64_t flip, Partials cells) {
  layout_ = &layout;
  kernels_ = &kernels;
  flip_ = flip;
  cells_ = cells;
  cleared_gaps_ = {};
  kernels.clear(cells, layout.lead, 1, 0);
  steps_.clear();
  // The outermost axis goes first, since it leaves the fewest lanes for the others.
  for (const SlidLayout::Axis& axis : layout.axes) {
    const int64_t term_bytes = axis.term_pitch * kernels.lane_bytes;
    const Partials single = cells;
    const int64_t aligned = kMaxVectorBytes / std::gcd(term_bytes, kMaxVectorBytes);
    ForEachStep(axis.kernel, adds, aligned, [&](int64_t from, int64_t to) {
      Step& step = steps_.emplace_back();
      const int64_t parts = adds ? to / from : CeilDiv(to, from);
      for (int64_t term = parts * from; term < to; ++term)
        step.terms[step.count++] = single + term * term_bytes;
      for (int64_t part = 0; part < parts; ++part)
        step.terms[step.count++] = cells + std::min(part * from, to - from) * term_bytes;
      // Only a sum needs its single terms again, and it has no use for the other array.
      if (adds && from == 1 && to < axis.kernel) std::swap(cells.values, cells.indices);
      step.out = cells;
      step.reach = (to - from) * axis.term_pitch;
    });
  }
  if (steps_.empty() && flip != 0) steps_.push_back({{cells, cells}, 2, cells});
  windows_ = cells;
}

int64_t SlidingLanes::Advance(int64_t loaded) {
  const int64_t lane_bytes = kernels_->lane_bytes;
  for (size_t i = 0; i < cleared_gaps_.size(); ++i) {
    const SlidLayout::Axis& axis = layout_->axes[i];
    if (axis.gap == 0) continue;
    const int64_t period = (axis.cells.size() + axis.gap) * axis.pitch;
    const int64_t passed = (loaded - layout_->lead) / period;
    const int64_t first = std::exchange(cleared_gaps_[i], passed);
    kernels_->clear(
        cells_ + (layout_->lead + first * period + axis.cells.size() * axis.pitch) * lane_bytes,
        axis.gap * axis.pitch, passed - first, period * lane_bytes);
  }
  const bool is_last = loaded == layout_->laid_out;
  int64_t ready = std::min(loaded, layout_->lanes);
  for (Step& step : steps_) {
    ready -= step.reach;
    // A step writes whole vectors, in place.
    if (!is_last) ready &= -kMaxVectorBytes / lane_bytes;
    if (ready <= step.done) {
      ready = step.done;
      continue;
    }
    std::array<Partials, kMostCombined> terms;
    for (size_t i = 0; i < step.count; ++i) terms[i] = step.terms[i] + step.done * lane_bytes;
    kernels_->combine(std::span(terms).first(step.count), ready - step.done,
                      &step == &steps_.back() ? flip_ : 0, step.out + step.done * lane_bytes);
    step.done = ready;
  }
  return ready;
}

}  // namespace adaptpool::internal
