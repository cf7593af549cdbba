#ifndef ADAPTPOOL_CORE_PLAN_ITEM_GROUPS_H_
#define ADAPTPOOL_CORE_PLAN_ITEM_GROUPS_H_

#include <cstdint>
#include <vector>

#include "core/cpu/kernels/kernels.h"
#include "core/plan/layout.h"
#include "core/plan/regions.h"

namespace adaptpool::internal {

// How a job reduces. The first pass folds whole rows over the windows of the *leading* axes; the
// second takes the *trailing* axes within each of those rows.
enum class SecondPass : uint8_t {
  kNone,    // The channels fill a vector, so every pooled axis is a leading one.
  kFold,    // They fill few vectors, so the last axis is folded after the others.
  kRuns,    // The last axis has wide windows.
  kNarrow,  // The trailing axes have small windows: one row per lane.
};

// Consecutive items that share their windows.
struct Job {
  Range items;
  int64_t first_output_item = 0;
  PerAxis<Windows> windows;
  // The cells whose windows are not empty.
  Box cells;

  // Without indices these follow from the windows and never from the number of items, so that an
  // item's arithmetic does not depend on its batch.
  SecondPass second_pass = SecondPass::kNone;
  int first_trailing = kChannels;

  // Whether its tiles use Kernels::ranked, if they span few enough positions.
  bool ranks = false;
  // Whether some axis has more outputs than cells.
  bool expands = false;
  // Whether some outputs have no cell.
  bool has_gaps = false;
};

// A plan's jobs, made on demand: one, or one per length, or one per region.
class Jobs {
 public:
  // No jobs, for an empty output.
  Jobs() = default;

  static Jobs Uniform(const Layout& layout, const Kernels& kernels);
  // The items are shared equally among the lengths.
  static Jobs WithLengths(const Layout& layout, const Kernels& kernels,
                          std::vector<int64_t> lengths);
  static Jobs WithRegions(const Layout& layout, const Kernels& kernels, int64_t batch_size,
                          std::vector<ScaledRegion> regions, bool wide);

  const Layout& layout() const { return layout_; }
  int64_t size() const { return size_; }
  bool has_lengths() const { return !lengths_.empty(); }
  bool has_regions() const { return !regions_.empty(); }
  bool is_uniform() const { return !has_lengths() && !has_regions(); }
  // The only job, if is_uniform.
  const Job& uniform() const { return uniform_; }

  Job operator[](int64_t index) const;

  // The jobs that read any of `items`.
  Range Reading(Range items) const;

 private:
  Layout layout_;
  Kernels kernels_;
  int64_t size_ = 0;
  int64_t items_per_job_ = 0;
  std::vector<int64_t> lengths_;
  std::vector<ScaledRegion> regions_;
  bool wide_bins_ = false;
  Job uniform_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_ITEM_GROUPS_H_
