#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_SETTINGS_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_SETTINGS_H_

#include <set>
#include <string>
#include <vector>

#include "adaptpool/spec.h"

namespace adaptpool::cli {

// What `adaptpool pool` does to each of its inputs.
struct PoolSettings {
  bool indices() const { return specs.front().return_indices; }

  // What follows a file's stem or a member's name, for each spec: "", or ".0", ".1" and so on.
  std::string LevelSuffix(size_t level) const {
    return specs.size() == 1 ? "" : "." + std::to_string(level);
  }

  std::vector<Spec> specs;
  // The members of an archive to pool. If empty, all that can be, provided they are alike.
  std::set<std::string> tensors;
  // Whether NumPy's nameless 2-byte type is bfloat16.
  bool bfloat16 = false;
  bool skip_existing = false;
  bool overwrite = false;
  bool sync = true;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_SETTINGS_H_
