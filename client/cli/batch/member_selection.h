// Decides which members of a file are pooled, and what the results are called.

#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_MEMBER_SELECTION_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_MEMBER_SELECTION_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/batch/settings.h"
#include "formats/tensor_file.h"

namespace adaptpool::cli {

struct Selection {
  // Positions among the file's members, rising. There is at least one, and each has a dtype.
  std::vector<size_t> pooled;
  // Those of --mask-tensor and its like, by the field that they give.
  std::map<std::string, const Member*> side_members;
  // What the user should know, such as which members are only copied.
  std::vector<std::string> notes;
};

// An error if there is nothing to pool, or if two members of the output would have one name.
absl::StatusOr<Selection> SelectMembers(const TensorFile& file, bool archive,
                                        const PoolSettings& settings);

// The names that a pooled member gives way to: for each spec, those of its tensors.
std::vector<std::string> ResultNames(const std::string& member, const PoolSettings& settings);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_MEMBER_SELECTION_H_
