#include "adaptpool/pool.h"

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "adaptpool/gradient.h"
#include "adaptpool/operator.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {

absl::StatusOr<Result> Pool(const TensorView& input, const Spec& spec, const RunOptions& options) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size()));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Plan plan, Plan::Create(input.info, spec));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults({&plan, 1}));
  const OutputBuffers buffers = results[0].buffers();
  ADAPTPOOL_RETURN_IF_ERROR(Run({&plan, 1}, input.data, {&buffers, 1}, options));
  return std::move(results[0]);
}

absl::StatusOr<std::vector<Result>> Pool(const TensorView& input, std::span<const Spec> specs,
                                         const RunOptions& options) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size()));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Plan> plans, CreatePlans(input.info, specs));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults(plans));
  ADAPTPOOL_RETURN_IF_ERROR(Run(plans, input.data, BuffersOf(results), options));
  return results;
}

absl::Status Run(std::span<const Plan> plans, std::span<const std::byte> input,
                 std::span<const OutputBuffers> outputs, const RunOptions& options) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const Operator op, Operator::Create(plans));
  return op.Run(input, outputs, options);
}

absl::Status Gradient(const Plan& plan, std::span<const std::byte> output_gradient,
                      std::span<const std::byte> saved, std::span<std::byte> input_gradient,
                      const RunOptions& options) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const Operator op, Operator::Create({&plan, 1}));
  return op.Backward(output_gradient, saved, input_gradient, options);
}

}  // namespace adaptpool
