#include "core/cpu/tiles/cpu_plan.h"

#include <algorithm>
#include <cstdint>

#include "core/cpu/kernels/histogram_kernels.h"
#include "core/cpu/kernels/selection_kernels.h"
#include "core/plan/selection.h"
#include "core/plan/working_memory.h"

namespace adaptpool::internal {
namespace {

// With several channels, a wide window costs about as much in fixed overhead as transposing this
// many elements, or twice as many with indices.
constexpr int64_t kNarrowWindowElements = 64;
constexpr int64_t kLeastWideWindow = 8;

// The most elements, and results, of a plane that is transposed whole. A lone one takes as long as
// a vector of them, and its tables take longer still.
constexpr int64_t kSmallPlane = 256;
// With indices the passes cannot show in a result, so a group with many planes may have larger
// ones.
constexpr int64_t kSmallPlaneOfMany = 4096;
// Such a plane is transposed whole, whatever its windows.
constexpr int64_t kTinyPlane = 64;
// The first pass is mostly overhead on rows of up to this many elements.
constexpr int64_t kShortRow = 32;

// In cells, for a group with no first pass.
constexpr int64_t kLeastRankedWindow = 9;

// Bounds the strips that are transposed for a dilated window.
constexpr int64_t kMostDilatedSpan = 1024;

// When channels are reduced in two passes.
constexpr int64_t kMostTwoPassChannels = 256;
constexpr int64_t kLeastTwoPassRows = 4;
constexpr int64_t kLeastTwoPassCells = 26;

// Up to this width, transposing is quicker than the kernel for wide windows.
int64_t WidestNarrowWindow(const Windows& windows, int64_t channels, const Kernels& kernels) {
  int64_t width = (kernels.indexed() ? 2 : 1) * kNarrowWindowElements / channels;
  if (channels == 1) {
    const bool is_cheap = windows.is_global() && !kernels.indexed();
    width = is_cheap ? kernels.lanes - 1 : (kernels.native ? 3 : 4) * kernels.lanes;
    width = std::max(width, kLeastWideWindow - 1);
  }
  return kernels.indexed() ? width : std::min(width, kMaxNarrowSum);
}

// Whether to transpose the planes of `axis` whole, and reduce all their axes at once. The first
// pass is quicker on long rows and tall windows. With indices it gains less, since the second pass
// then has to transpose and compare them too.
bool SkipsFirstPass(const CpuGroup& group, const Layout& layout, const Kernels& kernels, int axis,
                    int64_t results) {
  const int64_t row = layout.input.stride[axis];
  const int64_t plane = row * layout.input.length[axis];
  const int64_t height = group.windows[axis].widest();
  const bool many = kernels.indexed() && group.items.size() >= 2 * kernels.lanes;
  if (std::max(plane, results) > (many ? kSmallPlaneOfMany : kSmallPlane)) return false;
  if (plane <= kTinyPlane) return true;
  if (row <= kShortRow) return height <= (kernels.indexed() ? 5 : 4);
  return kernels.indexed() && row <= 2 * kShortRow && height <= 3;
}

void ChoosePasses(CpuGroup& group, const Layout& layout, const Kernels& kernels, bool by_rows) {
  const int64_t channels = layout.input.length[kChannels];
  int64_t window = group.windows[kLastPooled].widest();
  group.first_trailing = kLastPooled;
  if (group.windows[kLastPooled].dilation() == 1 &&
      window > WidestNarrowWindow(group.windows[kLastPooled], channels, kernels)) {
    group.passes = Passes::kWideWindows;
    return;
  }
  group.passes = Passes::kNarrowWindows;
  int64_t results = group.windows[kLastPooled].bins() * channels;
  for (int axis = kLastPooled - 1; !by_rows && axis >= layout.first_axis; --axis) {
    window = SaturatingMul(window, group.windows[axis].widest());
    results = SaturatingMul(results, group.windows[axis].bins());
    const bool rows_are_cut = layout.blocks.thickness(axis + 1) < layout.input.length[axis + 1];
    if (rows_are_cut || WindowsMaySkipBlocks(layout) || window > kMaxNarrowSum ||
        !SkipsFirstPass(group, layout, kernels, axis, results)) {
      return;
    }
    group.first_trailing = axis;
  }
}

// Ranked kernels spare a second pass its indices, and otherwise gain only on larger windows.
bool Ranks(const CpuGroup& group, int64_t channels, const Kernels& kernels) {
  if (kernels.ranked == nullptr) return false;
  const int64_t width = group.windows[kLastPooled].widest();
  if (width >= kLeastLongGroups * kernels.lanes / channels) return false;
  int64_t window = width;
  for (int axis = 0; axis < kLastPooled; ++axis) {
    const int64_t height = group.windows[axis].widest();
    if (axis < group.first_trailing && height > 1) return true;
    window *= height;
  }
  return window >= kLeastRankedWindow;
}

// A single pass would visit each cell of a large window for the sake of a few vectors.
bool ReducesRowsTwice(const CpuGroup& group, const Layout& layout, const Kernels& kernels) {
  const int64_t channels = layout.input.length[kChannels];
  const int64_t rows = SaturatingMul(group.windows[0].widest(), group.windows[1].widest());
  return !kernels.indexed() && channels <= kMostTwoPassChannels &&
         channels == layout.blocks.thickness(kChannels) && rows >= kLeastTwoPassRows &&
         SaturatingMul(rows, group.windows[kLastPooled].widest()) >= kLeastTwoPassCells;
}

// Only `reduce_kept_rows` knows of masks and of windows with no terms. A second pass takes a
// dilated window only if `transposed` can, which serves where the others do not.
bool NeedsRowsOnce(const PlanState& plan, const CpuGroup& group, const Kernels& kernels) {
  if (plan.filter.spans_channels) return true;
  const Windows& last = group.windows[kLastPooled];
  if (last.dilation() == 1) return false;
  return WindowsMaySkipBlocks(plan.layout()) || last.widest() > kMostDilatedSpan ||
         (!kernels.indexed() && CeilDiv(last.widest(), last.dilation()) > kMaxNarrowSum);
}

// Sliding makes a window at every position, and with indices must compare those too. Each overlap
// here is where it overtook the passes, on planes and on signals.
bool Slides(const PlanState& plan, const Kernels& kernels) {
  const Layout& layout = plan.layout();
  const auto steps_by_one = [](const Windows& axis) { return axis.AsFixed().stride == 1; };
  double least = kSlidOverlap;
  if (!kernels.indexed() && std::ranges::all_of(layout.windows, steps_by_one)) {
    const bool is_signal = layout.input.elements == layout.input.length[kLastPooled];
    const bool is_compact = kernels.compact_bytes > 0 && !Adds(plan.reduction);
    const bool has_channels = layout.input.length[kChannels] >= kernels.lanes;
    least = is_compact ? kLeastSlidOverlap : is_signal ? 5 : has_channels ? 8 : 10;
  }
  return Overlap(layout) >= least;
}

Kernels SelectKernels(const PlanState& plan) {
  const DType input = plan.input.dtype;
  if (plan.summing.lanes == DType::kInt64) return IntegerSumKernels(input);
  if (Adds(plan.reduction)) return SumKernels(Weighs(plan) ? plan.summing.lanes : input);
  Kernels kernels = plan.indices ? ArgMaxKernels(input, plan.indices->dtype) : MaxKernels(input);
  const uint64_t sign = uint64_t{1} << (8 * kernels.lane_bytes - 1);
  // Integers are loaded with their top bit extended, and so is this.
  if (IsUnsigned(input)) kernels.flip = ~uint64_t{0} << (8 * SizeOf(input) - 1);
  if (plan.reduction == Reduction::kMin) kernels.flip ^= IsFloat(input) ? sign : ~uint64_t{0};
  // A flip would turn a NaN's key into the least.
  if (IsFloat(input) && kernels.flip != 0) kernels.ranked = nullptr;
  return kernels;
}

// Selecting from a large window takes about 1 ns for each cell. Sorting a cell takes about 3 ns for
// each of its bytes, and a histogram about 8 ns. A sorting network is quicker than those two up to
// the sizes below.
Moving ChooseMoving(const PlanState& plan, const PerAxis<Windows>& windows) {
  static_assert(kMostPlacedCells / 2 <= INT16_MAX);  // See HistogramWindows.
  constexpr int64_t kNetworkBytes = 384;
  constexpr int64_t kNetworkByteCells = 64;
  const int64_t cells = MostCells(windows);
  const int64_t bytes = plan.layout().element_bytes;
  const Windows& row = windows[kLastPooled];
  if (cells > kMostPlacedCells / 2 || row.AsFixed().stride > row.AsFixed().kernel / 4 ||
      row.bins() < 16) {
    return Moving::kNone;
  }
  int64_t new_cells = 1;  // For each window.
  for (int axis = 0; axis < kChannels; ++axis) {
    if (windows[axis].dilation() > 1) return Moving::kNone;
    new_cells = SaturatingMul(new_cells, windows[axis].advance());
  }
  if (bytes == 1 && cells > kNetworkByteCells && new_cells <= cells / 8 &&
      row.widest() <= kMostHistograms / 2 && cells <= kMostHistogramCells * row.widest()) {
    return Moving::kHistograms;
  }
  const bool sorts = plan.reduction == Reduction::kMedian && new_cells <= cells / 4 / bytes &&
                     cells > std::min(kMostSortedCells, kNetworkBytes / bytes);
  return sorts ? Moving::kPlaces : Moving::kNone;
}

CpuGroup MakeGroup(const PlanState& plan, const Kernels& kernels, int64_t index) {
  const Layout& layout = plan.layout();
  const int64_t channels = layout.input.length[kChannels];
  if (Selects(plan.reduction)) {
    CpuGroup group = {SelectingGroup(plan, index)};
    group.passes = Passes::kSelecting;
    group.moving = ChooseMoving(plan, group.windows);
    if (group.moving == Moving::kNone || channels <= kMovedChannels)
      group.first_trailing = kLastPooled;
    return group;
  }
  CpuGroup group = {plan.groups[index]};
  if (Slides(plan, kernels)) {
    group.passes = Passes::kSliding;
    if (channels <= std::min(kMostSlidChannels, layout.blocks.thickness(kChannels))) {
      group.first_trailing = kLastPooled;
    }
    return group;
  }
  const bool only_rows = NeedsRowsOnce(plan, group, kernels);
  const bool wide_channels =
      only_rows || channels > std::min(kernels.lanes / 2, layout.blocks.thickness(kChannels));
  group.DeduplicateUpsampling(wide_channels);
  if (!wide_channels) {
    // A region covers only part of a plane, and only a row's windows can have edges.
    ChoosePasses(group, layout, kernels, plan.groups.has_regions() || plan.summing.has_shares);
    group.ranks = Ranks(group, channels, kernels);
  } else if (!only_rows && ReducesRowsTwice(group, layout, kernels)) {
    group.passes = Passes::kRowsTwice;
    group.first_trailing = kLastPooled;
  }
  return group;
}

}  // namespace

CpuPlan::CpuPlan(const PlanState& state, bool shares_input)
    : geometry(state), kernels(SelectKernels(state)), keeps_rows(KeepsRows(state)) {
  if (keeps_rows) {
    count_kernels = SumKernels(kernels.lane_bytes == 4 ? DType::kFloat32 : DType::kFloat64);
    kernels.ranked = nullptr;
    kernels.compact_bytes = 0;
  }
  const DType lanes = state.summing.lanes;
  const DType usual_output = IsFloat(state.input.dtype) ? state.input.dtype : lanes;
  const bool only_adds = lanes == DType::kInt64 && state.reduction == Reduction::kSum;
  if (Adds(state.reduction) && !only_adds &&
      (Weighs(state) || state.has_extra_sums || state.output.dtype != usual_output)) {
    summing = SummingKernelsOf(state.input.dtype, lanes, state.output.dtype);
    kernels.store_values = summing.store_values;
    if (lanes == DType::kInt64) kernels.divisors = count_kernels.divisors;
  }
  const int64_t channels = layout().input.length[kChannels];
  if (Adds(state.reduction) && !state.counts_cells && !state.summing.has_factors())
    halve_rows = HalvingKernelOf(state.input.dtype, channels);
  if (shares_input && state.reduction <= Reduction::kMin && !state.counts_cells && channels == 1)
    find_extremes = EnvelopeKernelOf(state.input.dtype);
  if (state.groups.size() > 0) first_group = MakeGroup(state, kernels, 0);
  first_group.shares_input = shares_input;
  if (first_group.passes == Passes::kSliding) {
    const bool adds = Adds(state.reduction);
    const Sliding reduction = adds            ? Sliding::kSum
                              : state.indices ? Sliding::kArgMax
                                              : Sliding::kMax;
    sliding =
        SlidingKernelsOf(reduction, IsFloat(adds ? lanes : state.output.dtype), kernels.lane_bytes);
    sliding_counts = SlidingKernelsOf(Sliding::kSum, /*is_float=*/true, kernels.lane_bytes);
    if (!adds && kernels.compact_bytes > 0) {
      sliding_compact = SlidingKernelsOf(reduction, /*is_float=*/false, kernels.compact_bytes);
    }
  }
}

CpuGroup CpuPlan::Group(int64_t index) const {
  return index == 0 ? first_group : MakeGroup(geometry, kernels, index);
}

}  // namespace adaptpool::internal
