#ifndef ADAPTPOOL_CLIENT_CPP_JOBS_MEMORY_SENDER_H_
#define ADAPTPOOL_CLIENT_CPP_JOBS_MEMORY_SENDER_H_

#include <optional>

#include "adaptpool/client.h"
#include "client/cpp/jobs/sender.h"

namespace adaptpool::client {

// Makes one attempt to pool a whole job in shared memory. Unset means that it is to go over gRPC,
// which waits for a server that is busy or gone, splits what is too large, and words the errors.
std::optional<BatchOutcome> SendThroughMemory(const Session& session, const Job& job);

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_JOBS_MEMORY_SENDER_H_
