// Cuts a job that is too large for one call into parts with the same results.

#ifndef ADAPTPOOL_CLIENT_CPP_JOBS_JOB_SPLIT_H_
#define ADAPTPOOL_CLIENT_CPP_JOBS_JOB_SPLIT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool::client {

// A valid job, or a piece of one. It reads one run of the whole job's input, and gives one run of
// the elements of each of some consecutive results.
struct JobPart {
  // The whole of a job. Errors are those of CreatePlans.
  static absl::StatusOr<JobPart> Create(const TensorInfo& input, std::vector<Spec> specs);

  const TensorInfo& input() const { return plans.front().input(); }

  // Where `plans[i]` starts in its result, in elements.
  int64_t output_offset(size_t i) const { return output_offsets.empty() ? 0 : output_offsets[i]; }

  std::vector<Spec> specs;
  std::vector<Plan> plans;

  int64_t input_offset = 0;  // In bytes.
  int64_t input_bytes = 0;
  size_t first_result = 0;
  std::vector<int64_t> output_offsets;  // Empty if all are 0.
};

// Two parts that make up `part`, or none if it cannot be cut. It prefers the axes before the pooled
// ones, where each half needs only half of the input, and else cuts the specs or the regions. It
// never cuts a plane's windows, since the order in which cells are combined depends on them all.
absl::StatusOr<std::vector<JobPart>> Halve(const JobPart& part);

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_JOBS_JOB_SPLIT_H_
