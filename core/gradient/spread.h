#ifndef ADAPTPOOL_CORE_GRADIENT_SPREAD_H_
#define ADAPTPOOL_CORE_GRADIENT_SPREAD_H_

#include <cstddef>

#include "adaptpool/pool.h"
#include "core/plan/plan_state.h"

namespace adaptpool::internal {

// The gradient of an avg or a sum: each output's is spread over its window.
absl::Status Spread(const PlanState& plan, const std::byte* outputs, std::byte* inputs,
                    const RunOptions& options);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_GRADIENT_SPREAD_H_
