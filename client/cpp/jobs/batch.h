#ifndef ADAPTPOOL_CLIENT_CPP_JOBS_BATCH_H_
#define ADAPTPOOL_CLIENT_CPP_JOBS_BATCH_H_

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/client.h"
#include "client/cpp/jobs/sender.h"

namespace adaptpool::client {

// Client::PoolBatch.
absl::StatusOr<std::vector<BatchOutcome>> SendBatch(const Session& session,
                                                    std::span<const BatchJob> jobs);

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_JOBS_BATCH_H_
