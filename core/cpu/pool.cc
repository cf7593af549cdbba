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
  ADAPTPOOL_RETURN_IF_ERROR(internal::TileRunner::Check(plans, outputs));
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(plans[0].input(), input.size()));
  return internal::CatchOutOfMemory([&] {
    internal::TileRunner runner(plans, outputs, options);
    runner.SetInput(input, 0);
    for (size_t i = 0; i < plans.size(); ++i) {
      const internal::PlanState& plan = plans[i].state();
      if (plan.groups.size() > 0) runner.AddItems(i, {0, plan.layout().items});
    }
    return runner.Flush();
  });
}

}  // namespace adaptpool
