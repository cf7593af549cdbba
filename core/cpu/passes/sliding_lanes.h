// A tile's cells are laid out in scratch, with gaps for what the block lacks of its windows. The
// window that starts at each lane is then made from a few narrower ones, again and again. An axis
// is only a distance between lanes, so one flat loop serves every axis and layout. Nothing is ever
// subtracted, so a sum does not drift, and a NaN reaches only its own windows.

#ifndef ADAPTPOOL_CORE_CPU_PASSES_SLIDING_LANES_H_
#define ADAPTPOOL_CORE_CPU_PASSES_SLIDING_LANES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/cpu/tiles/tile_ref.h"

namespace adaptpool::internal {

struct SlidLayout {
  struct Axis {
    Range cells;         // That the tile reads.
    int64_t kernel = 0;  // Less the terms that no window has among those.
    int64_t before = 0;  // Positions from the first window's start to the first cell.
    int64_t gap = 0;     // After the cells. It serves the next run of them too.
    // In lanes, from a position to the next, and likewise for bins and for a window's terms.
    int64_t pitch = 0;
    int64_t bin_pitch = 0;
    int64_t term_pitch = 0;
  };

  SlidLayout(const TileRef& ref, const Box& block, int64_t lane_bytes);

  std::array<Axis, kChannels> axes;
  int64_t item_pitch;
  int64_t lanes;         // Up to the end of the last window.
  int64_t lead = 0;      // Lanes before the first cell.
  int64_t laid_out = 0;  // Up to the end of the last gap.
};

// Turns the cells of a layout into windows as they are loaded. Each step follows the one before as
// closely as it can, and so finds its lanes in the L1 cache.
class SlidingLanes {
 public:
  // `flip` is for the windows. The layout and the kernels must outlive the calls of Advance.
  void Begin(const SlidLayout& layout, const SlidingKernels& kernels, bool adds, uint64_t flip,
             Partials cells);

  // Given the cells before lane `loaded`, returns how many lanes of `windows()` are done.
  int64_t Advance(int64_t loaded);

  // For a sum, the two arrays of `cells` may have changed places.
  Partials windows() const { return windows_; }

 private:
  struct Step {
    std::array<Partials, kMostCombined> terms;
    size_t count = 0;
    Partials out;
    int64_t reach = 0;  // From a lane to the last that it needs of the step before.
    int64_t done = 0;
  };

  const SlidLayout* layout_ = nullptr;
  const SlidingKernels* kernels_ = nullptr;
  uint64_t flip_ = 0;
  Partials cells_;
  Partials windows_;
  std::array<int64_t, kChannels> cleared_gaps_ = {};
  std::vector<Step> steps_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_SLIDING_LANES_H_
