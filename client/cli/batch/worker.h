#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_WORKER_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_WORKER_H_

#include <atomic>
#include <cstddef>

#include "client/cli/backend.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/joined_output.h"
#include "client/cli/batch/memory_budget.h"
#include "client/cli/batch/report.h"
#include "client/cli/batch/settings.h"

namespace adaptpool::cli {

// What the workers of a batch share.
struct Batch {
  const BatchFiles& files;
  const PoolSettings& settings;
  Backend& backend;
  Report& report;
  JoinedOutput* joined;  // Null if each input has outputs of its own.

  std::atomic<size_t> next_input = 0;
  // Whether the server is gone, or the joined output cannot be written.
  std::atomic<bool> stopped = false;
  MemoryBudget budget = {};
};

// Reads, pools and writes the batch's next file until there is none. Each of several threads does
// all three, which is what makes them overlap, and a file's bytes stay in one core's cache.
void WorkOn(Batch& batch);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_WORKER_H_
