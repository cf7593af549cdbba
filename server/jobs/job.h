#ifndef ADAPTPOOL_SERVER_JOBS_JOB_H_
#define ADAPTPOOL_SERVER_JOBS_JOB_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "proto/codec/fragments.h"
#include "proto/codec/owner.h"
#include "proto/codec/request.h"
#include "server/admission/admission.h"
#include "server/jobs/outputs.h"
#include "server/telemetry/call_record.h"

namespace adaptpool::server {

// The work of a Pool or PoolBatch call, from its request's bytes to its reply's. A Pool is a batch
// of one, whose item's error is the call's.
class UnaryJob {
 public:
  struct Reply {
    grpc::ByteBuffer message;
    // Holds the message's share of the budget. Keep it until the message has been written.
    wire::Owner owner;
  };

  // Decodes and plans the request of `record.method`, and reserves its memory. Notes the name and
  // the failed items in `record`.
  static absl::StatusOr<std::unique_ptr<UnaryJob>> Admit(wire::Message message,
                                                         Admission& admission, CallRecord& record);

  // In elements, for LaneFor.
  int64_t work() const;

  // Allocates, pools and encodes. Call it once.
  absl::StatusOr<Reply> Run(const RunOptions& options);

 private:
  struct Item {
    wire::Request request;
    // Its plans are [first_plan, first_plan + plan_count). A failed item has none.
    size_t first_plan = 0;
    size_t plan_count = 0;
  };

  absl::Status Decode();
  absl::Status PlanItem(Item& item, Admission& admission);
  absl::Status Reserve(Admission& admission);

  // Whether there are enough light items for each thread to take whole ones.
  bool SharesOutItems(int threads) const;
  absl::Status PoolItems(const Outputs& outputs, const RunOptions& options) const;
  absl::Status PoolItem(const Item& item, const Outputs& outputs, const RunOptions& options) const;
  grpc::ByteBuffer Encode(const std::shared_ptr<Outputs>& outputs) const;

  Lease reservation_;
  bool batch_ = false;
  std::optional<wire::Message> message_;
  std::vector<Item> items_;
  std::vector<Plan> plans_;

  Cost cost_;  // Of all the items; a reply in `values` counts as output too.
  int64_t largest_item_work_ = 0;
  int64_t largest_working_bytes_ = 0;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_JOBS_JOB_H_
