#ifndef ADAPTPOOL_CORE_PLAN_SUMMING_H_
#define ADAPTPOOL_CORE_PLAN_SUMMING_H_

#include <cmath>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "adaptpool/spec.h"
#include "core/plan/cell_weights.h"
#include "core/plan/windows.h"

namespace adaptpool::internal {

// The arithmetic of an avg or a sum.
struct Summing {
  // Checks `output_dtype`, `windows` and `weights`, for any reduction.
  static absl::StatusOr<Summing> Create(const TensorInfo& input, const Spec& spec, PooledAxes axes,
                                        std::span<const Windows> pooled);

  bool has_factors() const { return has_shares || weights.has_value(); }

  DType output = DType::kFloat32;
  // What cells are added in: float32, float64 or int64. A mean that is rounded to an integer takes
  // the first of these in which it is exact.
  DType lanes = DType::kFloat32;
  // Whether a window may take only a share of some cell.
  bool has_shares = false;
  std::optional<CellWeights> weights;
  // Multiplies each weight: for an avg, in which it cancels, it is the weights' own scale.
  double scale = 1;
  // What a rounded mean may not equal.
  long double avoided = NAN;
};

// The lanes that cells of this dtype are averaged in, unless the spec calls for wider ones.
DType UsualLanes(DType input);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_SUMMING_H_
