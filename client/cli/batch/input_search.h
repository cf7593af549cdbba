// Finds the tensor files that the command's arguments stand for.

#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_INPUT_SEARCH_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_INPUT_SEARCH_H_

#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/disk/file.h"

namespace adaptpool::cli {

struct FoundFile {
  const std::string& path;
  const PathStatus& status;
  // The real path of the argument, or of its folder if it is a file; and the way on from there.
  const std::string& root;
  const std::string& below_root;
};

// Gives each file to `take`, a folder's in the order of their names. What is passed over or cannot
// be read is told to `files`. `excluded` are globs, and `output` is not searched if it is a folder.
void SearchInputs(std::span<const std::string> arguments, std::span<const std::string> excluded,
                  const std::string& output, BatchFiles& files,
                  absl::FunctionRef<void(const FoundFile&)> take);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_INPUT_SEARCH_H_
