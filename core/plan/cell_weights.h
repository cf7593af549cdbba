#ifndef ADAPTPOOL_CORE_PLAN_CELL_WEIGHTS_H_
#define ADAPTPOOL_CORE_PLAN_CELL_WEIGHTS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "adaptpool/spec.h"
#include "core/plan/validation.h"
#include "core/system/strided_reader.h"

namespace adaptpool::internal {

// A plan's `weights`, as if there were one for each element of the input.
struct CellWeights {
  // Checks that field.
  static absl::StatusOr<CellWeights> Create(const TensorInfo& input, const Weights& given,
                                            PooledAxes axes);

  double At(int64_t element) const;

  DType dtype;  // float32 or float64.
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  StridedReader reader;
  // The input is runs of this many elements, each of which shares one weight.
  int64_t run;
  // A power of two. Times this, a weight is 0 or lies between 2^-900 and 2^201.
  double scale;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_CELL_WEIGHTS_H_
