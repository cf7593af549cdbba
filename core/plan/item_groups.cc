#include "core/plan/item_groups.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace adaptpool::internal {
namespace {

// With several channels, a run costs about as much in fixed overhead as transposing this many
// elements, or twice as many with indices.
constexpr int64_t kNarrowWindowElements = 64;
constexpr int64_t kShortestRun = 8;

// The most elements, and results, of a plane that is transposed whole. A lone one takes as long as
// a vector of them, and its tables take longer still.
constexpr int64_t kSmallPlane = 256;
// With indices the passes cannot show in a result, so a job with many planes may have larger ones.
constexpr int64_t kSmallPlaneOfMany = 4096;
// Such a plane is transposed whole, whatever its windows.
constexpr int64_t kTinyPlane = 64;
// The first pass is mostly overhead on rows of up to this many elements.
constexpr int64_t kShortRow = 32;

// In cells, for a job with no first pass.
constexpr int64_t kLeastRankedWindow = 9;

// When channels are folded in two passes.
constexpr int64_t kMostTwiceFoldedChannels = 256;
constexpr int64_t kLeastTwiceFoldedRows = 4;
constexpr int64_t kLeastTwiceFoldedCells = 26;

// Reducing a repeated window again is cheaper than copying its result, unless each repeat also
// reduces long windows of another axis. Along the last axis the copies are tiny, and the first pass
// is not repeated, so there it pays much later.
void DeduplicateUpsampling(Job& job, bool wide_channels) {
  // An upsampling's own windows are 2 wide at most, unless its axis was merged with a global one.
  const auto is_long = [](const Windows& windows) { return windows.widest() > 2; };
  if (std::ranges::none_of(job.windows, is_long)) return;
  for (int axis = 0; axis <= kLastPooled; ++axis) {
    Windows& windows = job.windows[axis];
    const bool tiny_copies = axis == kLastPooled && !wide_channels && !is_long(windows);
    if (!windows.Repeats(tiny_copies ? 32 : 3)) continue;
    windows = windows.Deduplicated();
    job.expands = true;
  }
}

// Up to this width, transposing is quicker than reducing runs.
int64_t WidestNarrowWindow(const Windows& windows, int64_t channels, const Kernels& kernels) {
  int64_t width = (kernels.indexed() ? 2 : 1) * kNarrowWindowElements / channels;
  if (channels == 1) {
    const bool is_cheap = windows.is_global() && !kernels.indexed();
    width = is_cheap ? kernels.lanes - 1 : (kernels.native ? 3 : 4) * kernels.lanes;
    width = std::max(width, kShortestRun - 1);
  }
  return kernels.indexed() ? width : std::min(width, kMaxNarrowSum);
}

// Whether to transpose the planes of `axis` whole, and reduce all their axes at once. The first
// pass is quicker on long rows and tall windows. With indices it gains less, since the second pass
// then has to transpose and compare them too.
bool SkipsFirstPass(const Job& job, const Layout& layout, const Kernels& kernels, int axis,
                    int64_t results) {
  const int64_t row = layout.input.stride[axis];
  const int64_t plane = row * layout.input.length[axis];
  const int64_t height = job.windows[axis].widest();
  const bool many = kernels.indexed() && job.items.size() >= 2 * kernels.lanes;
  if (std::max(plane, results) > (many ? kSmallPlaneOfMany : kSmallPlane)) return false;
  if (plane <= kTinyPlane) return true;
  if (row <= kShortRow) return height <= (kernels.indexed() ? 5 : 4);
  return kernels.indexed() && row <= 2 * kShortRow && height <= 3;
}

void ChoosePasses(Job& job, const Layout& layout, const Kernels& kernels, bool crops) {
  const int64_t channels = layout.input.length[kChannels];
  int64_t window = job.windows[kLastPooled].widest();
  job.first_trailing = kLastPooled;
  if (window > WidestNarrowWindow(job.windows[kLastPooled], channels, kernels)) {
    job.second_pass = SecondPass::kRuns;
    return;
  }
  job.second_pass = SecondPass::kNarrow;
  int64_t results = job.windows[kLastPooled].cells() * channels;
  for (int axis = kLastPooled - 1; !crops && axis >= layout.first_axis; --axis) {
    window = SaturatingMul(window, job.windows[axis].widest());
    results = SaturatingMul(results, job.windows[axis].cells());
    const bool rows_are_cut = layout.blocks.thickness(axis + 1) < layout.input.length[axis + 1];
    if (rows_are_cut || window > kMaxNarrowSum ||
        !SkipsFirstPass(job, layout, kernels, axis, results)) {
      return;
    }
    job.first_trailing = axis;
  }
}

// Ranked kernels spare a second pass its indices, and otherwise gain only on larger windows.
bool Ranks(const Job& job, int64_t channels, const Kernels& kernels) {
  if (kernels.ranked == nullptr) return false;
  const int64_t width = job.windows[kLastPooled].widest();
  if (width >= kLeastBulkGroups * kernels.lanes / channels) return false;
  int64_t window = width;
  for (int axis = 0; axis < kLastPooled; ++axis) {
    const int64_t height = job.windows[axis].widest();
    if (axis < job.first_trailing && height > 1) return true;
    window *= height;
  }
  return window >= kLeastRankedWindow;
}

// A single fold would visit each cell of a large window for the sake of a few vectors.
bool FoldsTwice(const Job& job, const Layout& layout, const Kernels& kernels) {
  const int64_t channels = layout.input.length[kChannels];
  const int64_t rows = SaturatingMul(job.windows[0].widest(), job.windows[1].widest());
  return !kernels.indexed() && channels <= kMostTwiceFoldedChannels &&
         channels == layout.blocks.thickness(kChannels) && rows >= kLeastTwiceFoldedRows &&
         SaturatingMul(rows, job.windows[kLastPooled].widest()) >= kLeastTwiceFoldedCells;
}

// Completes a job whose items and windows are set. With `crops`, they cover only part of an item.
Job Complete(Job job, const Layout& layout, const Kernels& kernels, bool crops) {
  const int64_t channels = layout.input.length[kChannels];
  const bool wide_channels =
      channels > std::min(kernels.lanes / 2, layout.blocks.thickness(kChannels));
  DeduplicateUpsampling(job, wide_channels);
  if (!wide_channels) {
    ChoosePasses(job, layout, kernels, crops);
    job.ranks = Ranks(job, channels, kernels);
  } else if (FoldsTwice(job, layout, kernels)) {
    job.second_pass = SecondPass::kFold;
    job.first_trailing = kLastPooled;
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    const Windows& windows = job.windows[axis];
    job.cells[axis] = {0, windows.cells()};
    if (!crops || axis == kChannels) continue;
    job.cells[axis] = windows.CellsOverlapping({0, windows.length()});
    job.has_gaps |= job.cells[axis].size() < windows.cells();
  }
  return job;
}

}  // namespace

Jobs Jobs::Uniform(const Layout& layout, const Kernels& kernels) {
  Jobs jobs;
  jobs.layout_ = layout;
  jobs.kernels_ = kernels;
  jobs.size_ = 1;
  jobs.items_per_job_ = layout.items;
  jobs.uniform_ = Complete({.items = {0, layout.items}, .windows = layout.windows}, layout, kernels,
                           /*crops=*/false);
  return jobs;
}

Jobs Jobs::WithLengths(const Layout& layout, const Kernels& kernels, std::vector<int64_t> lengths) {
  Jobs jobs = Uniform(layout, kernels);
  jobs.size_ = std::ssize(lengths);
  jobs.items_per_job_ = layout.items / jobs.size_;
  jobs.lengths_ = std::move(lengths);
  return jobs;
}

Jobs Jobs::WithRegions(const Layout& layout, const Kernels& kernels, int64_t batch_size,
                       std::vector<ScaledRegion> regions, bool wide) {
  Jobs jobs = Uniform(layout, kernels);
  jobs.size_ = std::ssize(regions);
  jobs.items_per_job_ = layout.items / batch_size;
  jobs.regions_ = std::move(regions);
  jobs.wide_bins_ = wide;
  return jobs;
}

Job Jobs::operator[](int64_t index) const {
  if (is_uniform()) return uniform_;
  Job job{.windows = layout_.windows};
  int64_t batch = index;
  int64_t output = index;
  if (has_lengths()) {
    Windows& cut = job.windows[layout_.first_axis];
    cut = Windows::Adaptive(lengths_[index], cut.outputs()).Scaled(layout_.first_scale);
  } else {
    const ScaledRegion& region = regions_[index];
    Windows& rows = job.windows[kLastPooled - 1];
    Windows& columns = job.windows[kLastPooled];
    rows = Windows::Bins(rows.length(), region.rows, rows.outputs(), wide_bins_);
    columns = Windows::Bins(columns.length(), region.columns, columns.outputs(), wide_bins_);
    batch = region.batch;
    output = region.number;
  }
  job.items = {batch * items_per_job_, (batch + 1) * items_per_job_};
  job.first_output_item = output * items_per_job_;
  return Complete(job, layout_, kernels_, has_regions());
}

Range Jobs::Reading(Range items) const {
  const Range batches = {items.begin / items_per_job_, CeilDiv(items.end, items_per_job_)};
  if (!has_regions()) return batches;
  const auto first_from = [&](int64_t batch) {
    return FirstWhere({0, size_}, [&](int64_t i) { return regions_[i].batch >= batch; });
  };
  return {first_from(batches.begin), first_from(batches.end)};
}

}  // namespace adaptpool::internal
