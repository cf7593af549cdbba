#include "core/cpu/tiles/tile_tables.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace adaptpool::internal {
namespace {

// Long rows are swept a few at a time, so that the first pass reads little ahead of itself.
constexpr int64_t kLongRowBytes = 512;
constexpr int32_t kLongSweepTerms = 16;

}  // namespace

void TileTables::Build(const TileRef& ref, const Box& block) {
  const TileKey key = TileKey::Of(ref);
  const TileKey old = std::exchange(key_, {});
  // The tiles of a large plane differ only in their leading axes.
  const auto is_unchanged = [&](int axis) {
    return old.SharesBins(key, axis, axis + 1) && block_[axis] == block[axis];
  };
  bool same_rows = is_unchanged(kChannels);
  bool same_leading = old.SharesGroup(key);
  const Shape& item = ref.plan.layout().input;
  first_position_ = 0;
  row_positions_ = 1;
  int64_t stride = 1;
  for (int axis = kLastPooled; axis >= 0; stride *= item.length[axis--]) {
    AxisWindows& table = axes_[axis];
    const bool trailing = axis >= ref.group.first_trailing;
    const Range bins = ref.tile.bins[axis];
    const Windows& windows = ref.group.windows[axis];
    if (!is_unchanged(axis)) {
      const bool was_whole = std::exchange(table.whole, windows.LieIn(bins, block[axis]));
      if (was_whole && table.whole && old.SharesGroup(key) &&
          windows.AreAlike(old.bins[axis], bins)) {
        table.origin = windows[bins.begin].begin;
      } else {
        table.stride = stride;
        table.List(windows, bins, block[axis]);
        (trailing ? same_rows : same_leading) = false;
      }
    }
    first_position_ += table.origin * stride;
    if (trailing) row_positions_ += (table.extent() - 1) * stride;
  }
  if (!same_rows) {
    has_trailing_ = false;
    transposed_.reset();
    result_windows_.reset();
    permute_vectors_.reset();
  }
  channels_ = ref.tile.bins[kChannels].size();
  // Unlike the length of a tile's rows, this may decide the order of additions.
  const int64_t row_pitch =
      item.stride[std::max(ref.group.first_trailing - 1, 0)] * ref.plan.layout().element_bytes;
  sweep_terms_ = row_pitch < kLongRowBytes ? kMaxRowSum : kLongSweepTerms;
  if (!same_leading) leading_.Build(axes_, 0, ref.group.first_trailing);
  single_term_ = !ref.plan.keeps_rows && leading_.size() == 1 && leading_.last_position() == 0;
  if (ref.plan.geometry.summing.has_shares) shares_.Build(ref, block, axes_, old);
  key_ = key;
  block_ = block;
}

WindowLists TileTables::Trailing(const TileRef& ref) {
  if (!has_trailing_) trailing_.Build(axes_, ref.group.first_trailing, kChannels);
  has_trailing_ = true;
  return trailing_.terms();
}

TransposedArgs TileTables::Transposed(const TileRef& ref, ThreadScratch& scratch) {
  if (!transposed_)
    transposed_ = transposed_tables_.Build(Trailing(ref), channels_, ref.plan.kernels);
  TransposedArgs args = *transposed_;
  args.transposed = scratch.transposed.Reserve(transposed_tables_.scratch_bytes());
  return args;
}

const ResultWindows& TileTables::WindowsOfResults(const TileRef& ref) {
  if (!result_windows_) {
    AxisWindows& windows = axes_[kLastPooled];
    const int64_t widest = std::min(ref.group.windows[kLastPooled].widest(), windows.extent());
    result_windows_ = result_tables_.Build(windows, widest, channels_);
  }
  return *result_windows_;
}

int64_t TileTables::LeastPermuteVectors(const TileRef& ref) {
  if (!permute_vectors_)
    permute_vectors_ = PermuteVectors(WindowsOfResults(ref), ref.plan.kernels.lanes);
  return *permute_vectors_;
}

}  // namespace adaptpool::internal
