#include "core/cpu/tiles/share_tables.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace adaptpool::internal {

void ShareTables::Build(const TileRef& ref, const Box& block, const AxisWindows (&axes)[kChannels],
                        const TileKey& old) {
  ListTerms(ref, block, axes);
  if (ref.group.first_trailing == kChannels || !ref.group.windows[kLastPooled].has_shares()) {
    edges_ = {};
  } else if (!old.SharesBins(TileKey::Of(ref), kLastPooled, kAxes) ||
             edges_block_ != block[kLastPooled]) {
    edges_block_ = block[kLastPooled];
    ref.plan.kernels.lane_bytes == 4 ? ListEdges<float>(ref, edges_block_, axes[kLastPooled])
                                     : ListEdges<double>(ref, edges_block_, axes[kLastPooled]);
  }
}

// In the order of WindowListTables.
void ShareTables::ListTerms(const TileRef& ref, const Box& block,
                            const AxisWindows (&axes)[kChannels]) {
  const int leading = ref.group.first_trailing;
  Box bins = {Range{0, 1}, {0, 1}, {0, 1}, {0, 1}};
  Box cells = bins;
  std::copy_n(ref.tile.bins.begin(), leading, bins.begin());
  terms_.clear();
  ForEachPoint(bins, [&](const PerAxis<int64_t>& bin) {
    PerAxis<double> first;
    PerAxis<double> last;
    for (int axis = 0; axis < leading; ++axis) {
      const Windows& windows = ref.group.windows[axis];
      const int64_t i = bin[axis] - bins[axis].begin;
      cells[axis] = {axes[axis].starts.data()[i], axes[axis].ends.data()[i]};
      if (windows.has_shares())
        windows.ListEdgeShares({bin[axis], bin[axis] + 1}, block[axis], &first[axis], &last[axis]);
    }
    ForEachPoint(cells, [&](const PerAxis<int64_t>& cell) {
      double& share = terms_.emplace_back(1);
      for (int axis = 0; axis < leading; ++axis) {
        if (!ref.group.windows[axis].has_shares()) continue;
        share *= cell[axis] == cells[axis].begin     ? first[axis]
                 : cell[axis] == cells[axis].end - 1 ? last[axis]
                                                     : ref.group.windows[axis].WholeShare();
      }
      return true;
    });
    return true;
  });
}

template <typename Lane>
void ShareTables::ListEdges(const TileRef& ref, Range block, const AxisWindows& axis) {
  const Windows& windows = ref.group.windows[kLastPooled];
  const int64_t channels = ref.tile.bins[kChannels].size();
  const auto [starts, ends, count] = axis.spans();
  windows.ListEdgeShares(ref.tile.bins[kLastPooled], block, of_windows_[0].Reserve(count),
                         of_windows_[1].Reserve(count));
  edges_ = {.results = count * channels,
            .columns = axis.extent() * channels,
            .channels = channels,
            .whole_share = windows.WholeShare()};
  std::byte* const inside = inside_.Reserve(edges_.columns * sizeof(Lane));
  std::memset(inside, 0xFF, edges_.columns * sizeof(Lane));
  for (int side = 0; side < 2; ++side) {
    int32_t* offset = offsets_[side].Reserve(edges_.results);
    auto* share = reinterpret_cast<Lane*>(shares_[side].Reserve(edges_.results * sizeof(Lane)));
    edges_.offsets[side] = offset;
    edges_.shares[side] = shares_[side].data();
    for (int64_t i = 0; i < count; ++i) {
      const int64_t position = side == 0 ? starts[i] : ends[i] - 1;
      if (ends[i] - starts[i] > 2 || ref.plan.geometry.counts_cells) edges_.inside = inside;
      const bool repeats = side == 1 && position == starts[i];
      for (int64_t column = position * channels; column < (position + 1) * channels; ++column) {
        *offset++ = static_cast<int32_t>(column);
        *share++ = repeats ? 0 : static_cast<Lane>(of_windows_[side].data()[i]);
        reinterpret_cast<Lane*>(inside)[column] = 0;
      }
    }
    std::fill_n(offset, kMaxVectorBytes / sizeof(Lane), 0);
    std::fill_n(share, kMaxVectorBytes / sizeof(Lane), 0);
  }
}

}  // namespace adaptpool::internal
