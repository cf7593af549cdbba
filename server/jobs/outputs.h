#ifndef ADAPTPOOL_SERVER_JOBS_OUTPUTS_H_
#define ADAPTPOOL_SERVER_JOBS_OUTPUTS_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/buffer.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "server/admission/admission.h"

namespace adaptpool::server {

// The memory of a call's results, with the share of the budget that pays for it. Reply messages
// point into it and share its ownership, so the budget is free when the bytes really are.
class Outputs {
 public:
  // Takes one allocation for all of the plans.
  static absl::StatusOr<std::shared_ptr<Outputs>> Allocate(std::span<const Plan> plans,
                                                           Lease reservation);

  // One per plan.
  std::span<const OutputBuffers> buffers() const { return buffers_; }

  Lease& reservation() { return reservation_; }

 private:
  Lease reservation_;  // First, so that it is given back last.
  Buffer memory_;
  std::vector<OutputBuffers> buffers_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_JOBS_OUTPUTS_H_
