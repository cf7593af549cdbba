// Decides, before any work, what becomes of the files that lie where a batch's outputs go.

#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_OLD_OUTPUTS_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_OLD_OUTPUTS_H_

#include "absl/status/status.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/settings.h"

namespace adaptpool::cli {

// Sets each job's `origin`, `done`, `outdated` and `set_aside`. An error is wrong usage, and
// nothing has been written: a file is in the way that the command may not replace.
absl::Status JudgeOldOutputs(const PoolSettings& settings, BatchFiles& files);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_OLD_OUTPUTS_H_
