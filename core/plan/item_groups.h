#ifndef ADAPTPOOL_CORE_PLAN_ITEM_GROUPS_H_
#define ADAPTPOOL_CORE_PLAN_ITEM_GROUPS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "core/plan/layout.h"
#include "core/plan/regions.h"

namespace adaptpool::internal {

// Consecutive items that share their windows.
struct ItemGroup {
  // Lists each window that an upsampling repeats only once, where that pays. `wide_channels` says
  // that a copy of one position is not tiny.
  void DeduplicateUpsampling(bool wide_channels);

  int64_t OutputItemOf(int64_t item) const { return first_output_item + item - items.begin; }

  // How much of a window's divisor is padding.
  double CountedPadding(const PerAxis<int64_t>& bin) const;

  Range items;
  int64_t first_output_item = 0;
  PerAxis<Windows> windows;
  // The bins whose windows are not empty.
  Box bins;
  // Whether some outputs of its items belong to no group.
  bool has_gaps = false;
  // Whether results are first made bin by bin, and then copied to their outputs.
  bool expands = false;
};

// A plan's groups, made on demand: one, or one per length, per region or per choice of a chain
// of spans on each axis.
class ItemGroups {
 public:
  // No groups, for an empty output.
  ItemGroups() = default;

  static ItemGroups Uniform(const Layout& layout);
  // The items are shared equally among the lengths.
  static ItemGroups WithLengths(const Layout& layout, std::vector<int64_t> lengths, bool by_area);
  static ItemGroups WithRegions(const Layout& layout, int64_t batch_size,
                                std::vector<ScaledRegion> regions, bool wide);
  static ItemGroups WithSpans(const Layout& layout, const std::vector<std::vector<Window>>& spans);

  const Layout& layout() const { return layout_; }
  int64_t size() const { return size_; }
  // This many consecutive items are read by the same groups.
  int64_t items_per_group() const { return items_per_group_; }
  bool has_lengths() const { return !lengths_.empty(); }
  bool has_regions() const { return !regions_.empty(); }
  bool has_spans() const { return chains_ != nullptr; }

  bool MayHaveGaps() const;
  // The sum of the sizes of all windows, and the cells that could be read in the time that it takes
  // to set up the groups after the first. Both saturate.
  int64_t Work() const;
  int64_t SetupWork() const;
  // On each axis, the windows of the group that has the widest.
  PerAxis<Windows> Widest() const;

  ItemGroup operator[](int64_t index) const;

  // The groups that read any of `items`.
  Range Reading(Range items) const;

 private:
  Layout layout_;
  int64_t size_ = 0;
  int64_t items_per_group_ = 0;
  std::vector<int64_t> lengths_;
  std::vector<ScaledRegion> regions_;
  bool by_area_ = false;
  bool wide_bins_ = false;
  bool spans_leave_gaps_ = false;
  // For each of the layout's pooled axes. Windows point into it.
  std::shared_ptr<const std::vector<std::vector<SpanChain>>> chains_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_ITEM_GROUPS_H_
