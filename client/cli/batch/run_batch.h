#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_RUN_BATCH_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_RUN_BATCH_H_

#include "client/cli/backend.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/settings.h"
#include "client/cli/console.h"

namespace adaptpool::cli {

// Pools the files on several threads, and reports on them. On SIGINT, SIGTERM or SIGHUP it
// drops the unfinished outputs, prints the summary and ends the process by that signal.
ExitStatus RunBatch(const BatchFiles& files, const PoolSettings& settings, Backend& backend);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_RUN_BATCH_H_
