#include "core/cpu/gradient/spread.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

namespace adaptpool::internal {
namespace {

// Calls `visit(bin, offset, count)` for each run of the outputs of `bins` in one item.
template <class Visit>
void ForEachRunOfOutputs(const Layout& layout, const ItemGroup& group, Box bins, bool by_window,
                         Visit visit) {
  const int first = layout.first_axis;
  const bool in_order = !group.expands && Volume(bins, first + 1) == layout.output.stride[first];
  const int last_apart = by_window || !in_order ? kLastPooled : first - 1;
  const int64_t count = Volume(bins, last_apart + 1);
  for (int axis = last_apart + 1; axis < kAxes; ++axis) bins[axis].end = bins[axis].begin + 1;
  ForEachPoint(bins, [&](const PerAxis<int64_t>& bin) {
    PerAxis<int64_t> output = {};
    for (int axis = 0; axis < kChannels; ++axis)
      output[axis] = group.windows[axis].OutputsOf(bin[axis]).begin;
    visit(bin, layout.output.Offset(output), count);
    return true;
  });
}

template <typename Lane>
void DivideByCounts(const SpreadJob& job, const int64_t* counts, int64_t count, double padding,
                    std::byte* bytes) {
  auto* const lanes = reinterpret_cast<Lane*>(bytes);
  const bool divides = job.plan.reduction == Reduction::kAvg;
  // Channels that share a mask share their count, and are then divided in SIMD.
  const int64_t run =
      job.plan.filter.spans_channels ? job.plan.layout().input.length[kChannels] : 1;
  for (int64_t i = 0; i < count; i += run) {
    const auto divisor = static_cast<Lane>(divides ? static_cast<double>(counts[i]) + padding : 1);
    if (counts[i] < job.plan.min_count) {
      std::fill_n(lanes + i, run, 0);
    } else {
      for (Lane& lane : std::span(lanes + i, run)) lane /= divisor;
    }
  }
}

// Packs the gradients of the tile's `bins` as lanes.
void LoadOutputs(const SpreadJob& job, const ItemGroup& group, Range items, const Box& bins,
                 std::byte* to) {
  const Layout& layout = job.plan.layout();
  const int64_t first = group.OutputItemOf(items.begin) * layout.output.elements;
  const bool padded =
      job.counts != nullptr && std::ranges::any_of(group.windows, &Windows::counts_padding);
  const auto load = [&](int64_t offset, int64_t count, double padding) {
    job.kernels.load(job.outputs + offset * layout.element_bytes, count, to);
    if (job.counts != nullptr) {
      (job.kernels.lane_bytes == 4
           ? DivideByCounts<float>
           : DivideByCounts<double>)(job, job.counts + offset, count, padding, to);
    }
    to += count * job.kernels.lane_bytes;
  };
  if (!padded && !group.expands && Volume(bins) == layout.output.elements) {
    return load(first, items.size() * layout.output.elements, 0);
  }
  for (int64_t item = 0; item < items.size(); ++item) {
    ForEachRunOfOutputs(layout, group, bins, padded,
                        [&](const PerAxis<int64_t>& bin, int64_t offset, int64_t count) {
                          load(first + item * layout.output.elements + offset, count,
                               padded ? group.CountedPadding(bin) : 0);
                        });
  }
}

template <typename Lane>
void AddLanes(const std::byte* from, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<Lane*>(to)[i] += reinterpret_cast<const Lane*>(from)[i];
}

template <typename Bits>
void KeepElements(const std::byte* entries, int64_t count, std::byte* bytes) {
  auto* const elements = reinterpret_cast<Bits*>(bytes);
  for (int64_t i = 0; i < count; ++i) elements[i] &= entries[i] == std::byte{0} ? 0 : ~Bits{0};
}

void ClearLeftOut(const SpreadJob& job, const InputTile& tile, std::byte* inputs) {
  const Layout& layout = job.plan.layout();
  const CellFilter& filter = job.plan.filter;
  const int64_t size = layout.element_bytes;
  const int64_t channels = layout.input.length[kChannels];
  const int64_t stride = layout.input.stride[layout.first_axis];
  const int64_t count = tile.positions.size() * stride;
  for (int64_t item = tile.items.begin; item < tile.items.end; ++item, inputs += count * size) {
    const std::byte* entry =
        job.mask.data() + filter.MaskOffset(item, tile.positions.begin * stride, channels);
    if (!filter.spans_channels) {
      (size == 2   ? KeepElements<uint16_t>
       : size == 4 ? KeepElements<uint32_t>
                   : KeepElements<uint64_t>)(entry, count, inputs);
      continue;
    }
    for (int64_t i = 0; i < count; i += channels) {
      if (*entry++ == std::byte{0}) std::memset(inputs + i * size, 0, channels * size);
    }
  }
}

}  // namespace

bool Spreader::SpreadGroup(const SpreadJob& job, const InputTile& tile, int64_t index,
                           std::byte* to) {
  const Layout& layout = job.plan.layout();
  const ItemGroup group = job.plan.groups[index];
  const int first = layout.first_axis;
  Box bins = group.bins;
  bins[first] = Intersect(bins[first], group.windows[first].BinsOverlapping(tile.positions));
  if (std::ranges::any_of(bins, &Range::empty)) return false;

  Scratch<>* const scratch = ThreadScratch::Get().gradient;
  const auto reserve = [&](int which, int64_t lanes) {
    return scratch[which].Reserve(tile.items.size() * lanes * job.kernels.lane_bytes);
  };
  int held = 0;
  std::byte* from = reserve(held, Volume(bins));
  LoadOutputs(job, group, tile.items, bins, from);

  const bool same_group = std::exchange(group_, -1) == index;
  const bool divides = job.plan.reduction == Reduction::kAvg && job.counts == nullptr;
  // Axes that shrink go first, so that no stage is larger than both ends. Otherwise the last does,
  // since its short rows are the slowest and there are then the fewest.
  Box done = bins;
  int stages_left = kChannels - first;
  for (const bool shrinks : {true, false}) {
    for (int axis = kLastPooled; axis >= first; --axis) {
      if ((layout.input.length[axis] < layout.output.length[axis]) != shrinks) continue;
      done[axis] = axis == first ? tile.positions : Range{0, layout.input.length[axis]};
      Coverage& coverage = axes_[axis];
      if (!same_group || !coverage.Serves(group.windows[axis], bins[axis], done[axis])) {
        coverage.Build(group.windows[axis], bins[axis], done[axis], Volume(done, axis + 1), divides,
                       job.kernels);
      }
      SpreadArgs args = coverage.args();
      args.from = from;
      args.to = from = --stages_left == 0 ? to : reserve(held ^= 1, Volume(done));
      args.outer = tile.items.size() * Volume(done, 0, axis);
      job.kernels.spread(args);
    }
  }
  group_ = index;
  return true;
}

void Spreader::Run(const SpreadJob& job, const InputTile& tile) {
  const Layout& layout = job.plan.layout();
  const int64_t count = tile.Elements(layout);
  const int64_t bytes = count * job.kernels.lane_bytes;
  std::byte* const inputs = job.inputs + tile.FirstElement(layout) * layout.element_bytes;
  const Range groups = job.plan.groups.Reading(tile.items);
  const bool narrows = layout.element_bytes < job.kernels.lane_bytes;
  ThreadScratch& scratch = ThreadScratch::Get();
  // Room for the total and for each later group's part of it.
  std::byte* const part =
      scratch.gradient[2].Reserve((groups.size() > 1 ? bytes : 0) + (narrows ? bytes : 0));
  std::byte* const total = narrows ? part + (groups.size() > 1 ? bytes : 0) : inputs;
  bool written = false;
  for (int64_t index = groups.begin; index < groups.end; ++index) {
    if (!SpreadGroup(job, tile, index, written ? part : total)) continue;
    if (std::exchange(written, true)) {
      (job.kernels.lane_bytes == 4 ? AddLanes<float> : AddLanes<double>)(part, count, total);
    }
  }
  if (!written) {
    std::memset(inputs, 0, count * layout.element_bytes);
  } else if (narrows) {
    job.kernels.store(total, count, inputs);
  }
  if (job.plan.filter.has_mask()) ClearLeftOut(job, tile, inputs);
  for (Scratch<>& used : scratch.gradient) used.Trim(kMostKeptScratch);
}

}  // namespace adaptpool::internal
