#ifndef ADAPTPOOL_CORE_CPU_TILES_CPU_PLAN_H_
#define ADAPTPOOL_CORE_CPU_TILES_CPU_PLAN_H_

#include <cstdint>

#include "core/cpu/kernels/envelope_kernels.h"
#include "core/cpu/kernels/halving_kernels.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/sliding_kernels.h"
#include "core/cpu/kernels/summing_kernels.h"
#include "core/plan/plan_state.h"

namespace adaptpool::internal {

// The first pass reduces whole rows over the windows of the *leading* axes. The second takes the
// *trailing* axes within each of those rows.
enum class Passes : uint8_t {
  kRowsOnce,       // The channels fill a vector, so every pooled axis is a leading one.
  kRowsTwice,      // They fill few vectors, so the last axis is reduced after the others.
  kWideWindows,    // The last axis has wide windows.
  kNarrowWindows,  // The trailing axes have small windows: one row, or one window, per lane.
  kSliding,        // Fixed windows overlap widely, so there are no such passes: see Slider.
  kSelecting,      // Nor are there for a mode or median: see Selector.
};

// How the windows of a mode or median share their work: see MovingMedian and MovingHistogram.
enum class Moving : uint8_t { kNone, kPlaces, kHistograms };

// A tile of such windows takes its channels one by one, and has no more than these.
inline constexpr int64_t kMovedChannels = 4;
// The histograms of this many columns stay in the L2 cache.
inline constexpr int64_t kMostHistograms = 1024;

// A group, and how it goes through the kernels. Its windows may be deduplicated.
struct CpuGroup : ItemGroup {
  // Without indices these follow from the windows and never from the number of items, so that an
  // item's arithmetic does not depend on its batch.
  Passes passes = Passes::kRowsOnce;
  int first_trailing = kChannels;

  // Whether its tiles use Kernels::ranked, if they span few enough positions.
  bool ranks = false;
  Moving moving = Moving::kNone;
  // Whether other plans read its tiles' input too.
  bool shares_input = false;
};

// A plan, and the kernels that run it on this machine.
struct CpuPlan {
  // `state` must outlive it.
  CpuPlan(const PlanState& state, bool shares_input);

  const Layout& layout() const { return geometry.layout(); }
  const ItemGroups& groups() const { return geometry.groups; }
  CpuGroup Group(int64_t index) const;

  const PlanState& geometry;
  Kernels kernels;
  // KeepsRows, for the loops that ask often. Counts and extra sums go through `count_kernels`.
  bool keeps_rows;
  Kernels count_kernels;
  SummingKernels summing;
  // Each is null unless it can serve the plan.
  HalveRowsFn halve_rows = nullptr;
  FindExtremesFn find_extremes = nullptr;
  // For Passes::kSliding. The last serves tiles of one block, if the plan has compact lanes.
  SlidingKernels sliding;
  SlidingKernels sliding_counts;
  SlidingKernels sliding_compact;
  // Made once, since most plans have no other.
  CpuGroup first_group;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_CPU_PLAN_H_
