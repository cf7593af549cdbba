#ifndef ADAPTPOOL_CORE_CPU_GRADIENT_COVERAGE_H_
#define ADAPTPOOL_CORE_CPU_GRADIENT_COVERAGE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/range.h"
#include "core/cpu/kernels/gradient_kernels.h"
#include "core/cpu/tiles/scratch.h"
#include "core/plan/windows.h"

namespace adaptpool::internal {

// Which windows hold each position of an axis, as the tables of GradientKernels::spread.
class Coverage {
 public:
  // The `bins` are those that overlap the `positions`, of which some may lie past all windows. With
  // `divides`, a window's weight is the reciprocal of its divisor.
  void Build(const Windows& windows, Range bins, Range positions, int64_t inner, bool divides,
             const GradientKernels& kernels);

  // Whether it serves these too, of the same windows.
  bool Serves(const Windows& windows, Range bins, Range positions) const;

  // All but `from`, `to` and `outer`.
  const SpreadArgs& args() const { return args_; }

 private:
  void ListStretches(const Windows& windows, Range bins, Range positions);
  template <typename Lane, typename Index>
  void ListLanes(const Windows& windows, Range bins, bool divides, int64_t lanes);
  template <typename Index>
  void ListPicks(int64_t lanes);

  Range bins_;
  Range positions_;
  SpreadArgs args_;
  std::vector<Stretch> stretches_;
  Scratch<> weights_;
  std::vector<Pick> picks_;
  std::vector<std::byte> pick_lanes_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_GRADIENT_COVERAGE_H_
