#ifndef ADAPTPOOL_PLAN_H_
#define ADAPTPOOL_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool {

namespace internal {
struct PlanState;
}  // namespace internal

// What running a plan takes. Both figures saturate at INT64_MAX.
struct Cost {
  // The output, its indices and its counts.
  int64_t output_bytes = 0;
  // Elements read plus elements written. An adaptive pool reads its input, and other pools read the
  // sum of their windows. Each length or region adds some for its setting up, and a mode or median
  // counts more than it reads. docs/limits.md has the rules.
  int64_t work = 0;
};

// A validated spec for inputs of one dtype and shape. It is immutable, cheap to copy and safe to
// share between threads. Its size follows the spec's, not the input's or the output's.
class Plan {
 public:
  // Does all validation. An error is INVALID_ARGUMENT, and its message starts with the field at
  // fault: one of the spec's, or "input".
  static absl::StatusOr<Plan> Create(const TensorInfo& input, const Spec& spec);

  const TensorInfo& input() const;
  const TensorInfo& output() const;
  // Set if the spec asks for indices.
  const std::optional<TensorInfo>& indices() const;
  // Set if it asks for counts, which are int64.
  const std::optional<TensorInfo>& counts() const;

  // The pooled axes are [first_axis(), first_axis() + pooled_axes()).
  int first_axis() const;
  int pooled_axes() const;

  Cost cost() const;

  // For the engine's own use.
  explicit Plan(std::shared_ptr<const internal::PlanState> state);
  const internal::PlanState& state() const { return *state_; }

 private:
  std::shared_ptr<const internal::PlanState> state_;
};

// One plan per spec, of which there must be at least one. An error names its spec, as in
// "specs[1].axis is 7, but ...".
absl::StatusOr<std::vector<Plan>> CreatePlans(const TensorInfo& input, std::span<const Spec> specs);

Cost TotalCost(std::span<const Plan> plans);

}  // namespace adaptpool

#endif  // ADAPTPOOL_PLAN_H_
