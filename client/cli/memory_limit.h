#ifndef ADAPTPOOL_CLIENT_CLI_MEMORY_LIMIT_H_
#define ADAPTPOOL_CLIENT_CLI_MEMORY_LIMIT_H_

#include "absl/status/status.h"

namespace adaptpool::cli {

// RESOURCE_EXHAUSTED if `bytes` are more than the machine or the process's cgroup has. Linux would
// grant them, and kill the process once it used them. `what` is plural: "its outputs".
absl::Status CheckFitsInMemory(const char* what, double bytes);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_MEMORY_LIMIT_H_
