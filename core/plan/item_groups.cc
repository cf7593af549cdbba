#include "core/plan/item_groups.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace adaptpool::internal {

// Reducing a repeated window again is cheaper than copying its result, unless each repeat also
// reduces long windows of another axis. Along the last axis the copies are tiny, and the first pass
// is not repeated, so there it pays much later.
void ItemGroup::DeduplicateUpsampling(bool wide_channels) {
  // An upsampling's own windows are 2 wide at most, unless its axis was merged with a global one.
  const auto is_long = [](const Windows& axis) { return axis.widest() > 2; };
  if (has_gaps || std::ranges::none_of(windows, is_long)) return;
  for (int axis = 0; axis <= kLastPooled; ++axis) {
    Windows& own = windows[axis];
    const bool tiny_copies = axis == kLastPooled && !wide_channels && !is_long(own);
    if (!own.Repeats(tiny_copies ? 32 : 3)) continue;
    own = own.Deduplicated();
    bins[axis] = {0, own.bins()};
    expands = true;
  }
}

double ItemGroup::CountedPadding(const PerAxis<int64_t>& bin) const {
  double divisor = 1;
  double size = 1;
  for (int axis = 0; axis < kChannels; ++axis) {
    divisor *= windows[axis].Divisor(bin[axis]);
    size *= static_cast<double>(windows[axis].Size(bin[axis]));
  }
  return divisor - size;
}

ItemGroups ItemGroups::Uniform(const Layout& layout) {
  ItemGroups groups;
  groups.layout_ = layout;
  groups.size_ = 1;
  groups.items_per_group_ = layout.items;
  return groups;
}

ItemGroups ItemGroups::WithLengths(const Layout& layout, std::vector<int64_t> lengths,
                                   bool by_area) {
  ItemGroups groups = Uniform(layout);
  groups.size_ = std::ssize(lengths);
  groups.items_per_group_ = layout.items / groups.size_;
  groups.lengths_ = std::move(lengths);
  groups.by_area_ = by_area;
  return groups;
}

ItemGroups ItemGroups::WithRegions(const Layout& layout, int64_t batch_size,
                                   std::vector<ScaledRegion> regions, bool wide) {
  ItemGroups groups = Uniform(layout);
  groups.size_ = std::ssize(regions);
  groups.items_per_group_ = layout.items / batch_size;
  groups.regions_ = std::move(regions);
  groups.wide_bins_ = wide;
  return groups;
}

ItemGroups ItemGroups::WithSpans(const Layout& layout,
                                 const std::vector<std::vector<Window>>& spans) {
  ItemGroups groups = Uniform(layout);
  auto chains = std::make_shared<std::vector<std::vector<SpanChain>>>();
  for (const std::vector<Window>& axis : spans) {
    groups.size_ *= std::ssize(chains->emplace_back(ChainSpans(axis)));
    groups.spans_leave_gaps_ |=
        std::ranges::any_of(axis, [](Window span) { return span.start == span.end; });
  }
  groups.chains_ = std::move(chains);
  return groups;
}

ItemGroup ItemGroups::operator[](int64_t index) const {
  ItemGroup group{.windows = layout_.windows};
  int64_t batch = index;
  int64_t output = index;
  if (has_lengths()) {
    Windows& cut = group.windows[layout_.first_axis];
    cut = (by_area_ ? Windows::Area : Windows::Adaptive)(std::max<int64_t>(lengths_[index], 1),
                                                         cut.outputs())
              .Scaled(layout_.first_scale);
  } else if (has_regions()) {
    const ScaledRegion& region = regions_[index];
    Windows& rows = group.windows[kLastPooled - 1];
    Windows& columns = group.windows[kLastPooled];
    rows = Windows::OfRegion(rows.length(), region.rows, rows.outputs(), wide_bins_);
    columns = Windows::OfRegion(columns.length(), region.columns, columns.outputs(), wide_bins_);
    batch = region.batch;
    output = region.number;
  } else if (has_spans()) {
    batch = output = 0;
    group.has_gaps = spans_leave_gaps_ && index == 0;
    for (int axis = layout_.first_axis; const std::vector<SpanChain>& chains : *chains_) {
      Windows& own = group.windows[axis++];
      own = Windows::Listed(own.length(), own.outputs(), chains[index % std::ssize(chains)]);
      group.expands |= own.scattered();
      index /= std::ssize(chains);
    }
  }
  group.items = {batch * items_per_group_, (batch + 1) * items_per_group_};
  group.first_output_item = output * items_per_group_;
  for (int axis = 0; axis < kAxes; ++axis) {
    const Windows& windows = group.windows[axis];
    group.bins[axis] = {0, windows.bins()};
    if (!has_regions() || axis == kChannels) continue;
    group.bins[axis] = windows.BinsOverlapping({0, windows.length()});
    group.has_gaps |= group.bins[axis].size() < windows.bins();
  }
  if (has_lengths() && lengths_[index] == 0) {
    group.bins[layout_.first_axis] = {};
    group.has_gaps = true;
  }
  return group;
}

bool ItemGroups::MayHaveGaps() const {
  return has_regions() || spans_leave_gaps_ || std::ranges::count(lengths_, 0) > 0;
}

int64_t ItemGroups::Work() const {
  int64_t total = 0;
  for (int64_t index = 0; !has_spans() && index < size_; ++index) {
    const ItemGroup group = (*this)[index];
    int64_t elements = group.items.size();
    for (const Windows& windows : group.windows)
      elements = SaturatingMul(elements, windows.TotalWidth());
    total = SaturatingAdd(total, elements);
  }
  if (!has_spans()) return total;

  // A few KiB of nested spans make millions of groups, so these are counted axis by axis.
  total = layout_.items * layout_.input.length[kChannels];
  for (const std::vector<SpanChain>& chains : *chains_) {
    int64_t width = 0;
    for (const SpanChain& chain : chains) width = SaturatingAdd(width, chain.total_width);
    total = SaturatingMul(total, width);
  }
  return total;
}

int64_t ItemGroups::SetupWork() const {
  // A stream sets each group up for each block, which takes about a microsecond.
  constexpr int64_t kGroupWork = 256;
  const int64_t blocks =
      layout_.blocks.splits()
          ? items_per_group_ * CeilDiv(layout_.input.elements, layout_.blocks.max_elements())
          : 1;
  return SaturatingMul(size_ - 1, SaturatingMul(blocks, kGroupWork));
}

PerAxis<Windows> ItemGroups::Widest() const {
  PerAxis<Windows> widest;
  const auto offer = [&](int64_t index) {
    for (int axis = 0; const Windows& windows : (*this)[index].windows) {
      if (windows.widest() > widest[axis].widest()) widest[axis] = windows;
      ++axis;
    }
  };
  for (int64_t index = 0; !has_spans() && index < size_; ++index) offer(index);
  // Each chain of spans is in many groups, and one of them will do.
  for (int64_t axis = 0, step = 1; has_spans() && axis < std::ssize(*chains_); ++axis) {
    const int64_t chains = std::ssize((*chains_)[axis]);
    for (int64_t chain = 0; chain < chains; ++chain) offer(chain * step);
    step *= chains;
  }
  return widest;
}

Range ItemGroups::Reading(Range items) const {
  if (has_spans()) return {0, size_};
  const Range batches = {items.begin / items_per_group_, CeilDiv(items.end, items_per_group_)};
  if (!has_regions()) return batches;
  const auto first_from = [&](int64_t batch) {
    return FirstWhere({0, size_}, [&](int64_t i) { return regions_[i].batch >= batch; });
  };
  return {first_from(batches.begin), first_from(batches.end)};
}

}  // namespace adaptpool::internal
