#ifndef ADAPTPOOL_CORE_CPU_OPERATOR_STATE_H_
#define ADAPTPOOL_CORE_CPU_OPERATOR_STATE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/buffer.h"
#include "adaptpool/plan.h"
#include "core/cpu/gradient/spread.h"
#include "core/cpu/prepared_plans.h"
#include "core/system/free_list.h"
#include "core/system/strided_reader.h"

namespace adaptpool::internal {

// The masks of an operator that are given at each run.
struct GivenMask {
  // The entries that the kernels read: `elements` themselves, or a copy in `held`.
  absl::StatusOr<std::span<const std::byte>> Entries(std::span<const std::byte> elements,
                                                     Buffer& held) const;

  TensorInfo info;
  StridedReader reader;
};

struct OperatorState {
  // `in_memory` are the plans for the input with its axes in `its_order`.
  OperatorState(std::span<const Plan> callers, std::span<const Plan> in_memory,
                std::vector<int> its_order, StridedReader its_reader);

  absl::Status Run(std::span<const std::byte> input, std::span<const OutputBuffers> outputs,
                   const RunOptions& options, std::span<const std::byte> entries) const;

  std::vector<Plan> plans;  // As the caller sees them.
  PreparedPlans prepared;
  std::vector<int> order;
  StridedReader reader;
  std::optional<GivenMask> mask;
  // Empty if there are more than kMaxTasks, which each run then lists a part at a time.
  std::vector<Task> tasks;
  mutable FreeList<Spreader> spreaders;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_OPERATOR_STATE_H_
