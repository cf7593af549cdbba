#ifndef ADAPTPOOL_CORE_CPU_PASSES_SLIDER_H_
#define ADAPTPOOL_CORE_CPU_PASSES_SLIDER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/cpu/passes/kept_rows.h"
#include "core/cpu/passes/result_rows.h"
#include "core/cpu/tiles/scratch.h"
#include "core/cpu/tiles/tile_ref.h"

namespace adaptpool::internal {

// Reduces fixed windows that overlap widely, in time that follows the logarithm of their size.
//
// A tile's cells are laid out in scratch, with gaps for what the block lacks of its windows. The
// window that starts at each lane is then made from a few narrower ones, again and again. An axis
// is only a distance between lanes, so one flat loop serves every axis and layout. Nothing is ever
// subtracted, so a sum does not drift, and a NaN reaches only its own windows.
class Slider {
 public:
  void Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink);

 private:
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

  void LayOut(const TileRef& ref, const Box& block);
  void Load(const TileRef& ref, const InputView& input, int64_t lane_bytes, Partials cells,
            Tallies tallies);
  void ClearGaps(const TileRef& ref, const SlidingKernels& kernels, Partials cells) const;
  // Returns the windows, for which a sum may swap the two arrays.
  Partials Slide(const SlidingKernels& kernels, bool adds, uint64_t flip, Partials cells) const;
  void Emit(const TileRef& ref, int64_t lane_bytes, Partials windows, Tallies tallies,
            Sink sink) const;

  std::array<Axis, kChannels> axes_;
  int64_t item_pitch_ = 0;
  int64_t lead_ = 0;   // Lanes before the first cell.
  int64_t lanes_ = 0;  // Up to the end of the last window.
  std::vector<int32_t> terms_;
  std::vector<int32_t> bounds_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_SLIDER_H_
