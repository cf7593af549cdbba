#ifndef ADAPTPOOL_CORE_PLAN_VALIDATION_H_
#define ADAPTPOOL_CORE_PLAN_VALIDATION_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"
#include "core/plan/windows.h"

namespace adaptpool::internal {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// The axes [first, first + count) of the input.
struct PooledAxes {
  int first = 0;
  int count = 0;
};

// Checks all of `spec` but its regions' values against an input that ByteSize has accepted.
absl::StatusOr<PooledAxes> ValidateSpec(const TensorInfo& input, const Spec& spec);

// The field that gives the windows: "output_size", "kernel" or "spans".
const char* WindowField(const Spec& spec);

// Checks that `field` has an entry for each of 1 to 3 axes.
absl::Status CheckAxisCount(const char* field, size_t entries);

absl::Status CheckOutputSizes(std::span<const int64_t> output_size);

inline bool Adds(Reduction reduction) {
  return reduction == Reduction::kAvg || reduction == Reduction::kSum;
}

// Whether it needs all of a window at once: see selection.h.
inline bool Selects(Reduction reduction) {
  return reduction == Reduction::kMode || reduction == Reduction::kMedian;
}

// With the defaults filled in. The spec's lists have passed their check of length.
FixedAxis FixedAxisOf(const Spec& spec, size_t axis);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_VALIDATION_H_
