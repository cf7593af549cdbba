#include "core/cpu/gradient/input_tiles.h"

#include <algorithm>
#include <cstdint>

namespace adaptpool::internal {
namespace {

// Elements read and written: enough to hide the cost of setting a tile up, and few enough for its
// stages to stay in the L2 cache.
constexpr int64_t kInputTileElements = 1 << 15;

}  // namespace

InputTiles::InputTiles(const ItemGroups& groups, bool cuts_items)
    : length_(groups.layout().input.length[groups.layout().first_axis]),
      batch_items_(groups.items_per_group()),
      tile_positions_(length_) {
  const Layout& layout = groups.layout();
  const int64_t item = layout.input.elements + layout.output.elements;
  if (item <= kInputTileElements) {
    tile_items_ = kInputTileElements / item;
  } else if (cuts_items) {
    // Whole steps of the windows give like tables. Those that two tiles share are read by both.
    const Windows& windows = layout.windows[layout.first_axis];
    const int64_t overlap = windows.widest() - windows.advance();
    tile_positions_ = std::max(CeilDiv(length_, CeilDiv(item, kInputTileElements)), overlap);
    if (windows.advance() < 2 * tile_positions_) {
      tile_positions_ = RoundUp(tile_positions_, windows.advance());
    }
  }
  batches_ = layout.items / batch_items_;
  tiles_in_batch_ = CeilDiv(batch_items_, tile_items_);
  parts_ = CeilDiv(length_, tile_positions_);
}

InputTile InputTiles::operator[](int64_t index) const {
  const int64_t first_item = index % tiles_in_batch_ * tile_items_;
  index /= tiles_in_batch_;
  // With lengths or regions no two batches share their tables, so each is finished in turn.
  const int64_t batch = index / parts_ * batch_items_;
  const int64_t first = index % parts_ * tile_positions_;
  return {{batch + first_item, batch + std::min(first_item + tile_items_, batch_items_)},
          {first, std::min(first + tile_positions_, length_)}};
}

}  // namespace adaptpool::internal
