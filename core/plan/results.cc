#include <span>
#include <utility>
#include <vector>

#include "adaptpool/pool.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {

absl::StatusOr<std::vector<Result>> AllocateResults(std::span<const Plan> plans) {
  std::vector<Result> results(plans.size());
  for (size_t i = 0; i < plans.size(); ++i) {
    ADAPTPOOL_ASSIGN_OR_RETURN(results[i].output, Tensor::Allocate(plans[i].output()));
    if (const auto& indices = plans[i].indices()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(results[i].indices, Tensor::Allocate(*indices));
    }
    if (const auto& counts = plans[i].counts()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(results[i].counts, Tensor::Allocate(*counts));
    }
  }
  return results;
}

std::vector<OutputBuffers> BuffersOf(std::span<Result> results) {
  std::vector<OutputBuffers> buffers;
  buffers.reserve(results.size());
  for (Result& result : results) buffers.push_back(result.buffers());
  return buffers;
}

}  // namespace adaptpool
