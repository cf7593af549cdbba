#ifndef ADAPTPOOL_CORE_CPU_GRADIENT_INPUT_TILES_H_
#define ADAPTPOOL_CORE_CPU_GRADIENT_INPUT_TILES_H_

#include <cstdint>

#include "core/plan/item_groups.h"

namespace adaptpool::internal {

// A contiguous part of the input, which one thread writes: whole items, or some positions of one
// item's first pooled axis. Its items belong to the same groups.
struct InputTile {
  int64_t FirstElement(const Layout& layout) const {
    return items.begin * layout.input.elements +
           positions.begin * layout.input.stride[layout.first_axis];
  }
  int64_t Elements(const Layout& layout) const {
    return items.size() * positions.size() * layout.input.stride[layout.first_axis];
  }

  Range items;
  Range positions;
};

// Tiles that follow each other have the same positions where they can, and so share their tables.
class InputTiles {
 public:
  // Without `cuts_items`, they are whole items.
  InputTiles(const ItemGroups& groups, bool cuts_items);

  int64_t size() const { return parts_ * batches_ * tiles_in_batch_; }
  InputTile operator[](int64_t index) const;

 private:
  int64_t length_;
  int64_t batches_;  // Of items that share their groups.
  int64_t batch_items_;
  int64_t tile_items_ = 1;
  int64_t tile_positions_;
  int64_t tiles_in_batch_;
  int64_t parts_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_GRADIENT_INPUT_TILES_H_
