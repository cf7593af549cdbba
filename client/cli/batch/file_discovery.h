// Finds a batch's files and names its outputs, before any work is done.

#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_FILE_DISCOVERY_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_FILE_DISCOVERY_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/settings.h"

namespace adaptpool::cli {

// `inputs` are files and folders, and `also_read` other files that must not be overwritten. An
// error is wrong usage: an output that would overwrite an input or another output, or that cannot
// be one.
absl::StatusOr<BatchFiles> DiscoverFiles(std::span<const std::string> inputs,
                                         std::span<const std::string> also_read,
                                         const std::string& output, const PoolSettings& settings);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_FILE_DISCOVERY_H_
