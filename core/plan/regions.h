#ifndef ADAPTPOOL_CORE_PLAN_REGIONS_H_
#define ADAPTPOOL_CORE_PLAN_REGIONS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/spec.h"
#include "core/base/range.h"

namespace adaptpool::internal {

// A region in cells of the map. It is never empty, but may lie outside the map.
struct ScaledRegion {
  int64_t batch = 0;
  int64_t number = 0;  // Its place in the spec, and so in the output.
  Range rows;
  Range columns;
};

// Checks and scales `spec.regions` with torchvision's arithmetic, which is float32 unless `wide`.
// The result is ordered by batch.
absl::StatusOr<std::vector<ScaledRegion>> ScaleRegions(const Spec& spec, int64_t batch_size,
                                                       bool wide);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_REGIONS_H_
