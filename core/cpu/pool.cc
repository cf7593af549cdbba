#include "adaptpool/pool.h"

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "adaptpool/status_macros.h"
#include "core/base/out_of_memory.h"
#include "core/cpu/tile_runner.h"
#include "core/plan/plan_state.h"

namespace adaptpool {
namespace {

absl::StatusOr<Result> AllocateResult(const Plan& plan) {
  Result result;
  ADAPTPOOL_ASSIGN_OR_RETURN(result.output, Tensor::Allocate(plan.output()));
  if (const auto& indices = plan.indices()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(result.indices, Tensor::Allocate(*indices));
  }
  return result;
}

}  // namespace

absl::StatusOr<Result> Pool(const TensorView& input, const Spec& spec, const RunOptions& options) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size()));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Plan plan, Plan::Create(input.info, spec));
  ADAPTPOOL_ASSIGN_OR_RETURN(Result result, AllocateResult(plan));
  const OutputBuffers buffers = result.buffers();
  ADAPTPOOL_RETURN_IF_ERROR(Run({&plan, 1}, input.data, {&buffers, 1}, options));
  return result;
}

absl::StatusOr<std::vector<Result>> Pool(const TensorView& input, std::span<const Spec> specs,
                                         const RunOptions& options) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size()));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Plan> plans, CreatePlans(input.info, specs));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults(plans));
  ADAPTPOOL_RETURN_IF_ERROR(Run(plans, input.data, BuffersOf(results), options));
  return results;
}

absl::StatusOr<std::vector<Result>> AllocateResults(std::span<const Plan> plans) {
  std::vector<Result> results;
  results.reserve(plans.size());
  for (const Plan& plan : plans) {
    ADAPTPOOL_ASSIGN_OR_RETURN(Result result, AllocateResult(plan));
    results.push_back(std::move(result));
  }
  return results;
}

std::vector<OutputBuffers> BuffersOf(std::span<Result> results) {
  std::vector<OutputBuffers> buffers;
  buffers.reserve(results.size());
  for (Result& result : results) buffers.push_back(result.buffers());
  return buffers;
}

absl::Status Run(std::span<const Plan> plans, std::span<const std::byte> input,
                 std::span<const OutputBuffers> outputs, const RunOptions& options) {
  ADAPTPOOL_RETURN_IF_ERROR(internal::Scheduler::Check(plans, outputs));
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(plans[0].input(), input.size()));
  return internal::CatchOutOfMemory([&] {
    internal::Scheduler scheduler(plans, outputs, options);
    scheduler.SetInput(input, 0);
    for (size_t i = 0; i < plans.size(); ++i) {
      const internal::PlanState& plan = plans[i].state();
      if (plan.jobs.size() > 0) scheduler.AddItems(i, {0, plan.layout().items});
    }
    return scheduler.Flush();
  });
}

}  // namespace adaptpool
