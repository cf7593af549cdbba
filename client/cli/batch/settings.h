#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_SETTINGS_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_SETTINGS_H_

#include <set>
#include <string>
#include <vector>

#include "adaptpool/spec.h"
#include "client/cli/disk/output_record.h"
#include "client/cli/flags/spec_flags.h"

namespace adaptpool::cli {

// Whether all results go into one array, and along which axis: a new one, or their own axis 0.
enum class Joining { kNone, kStack, kConcatenate };

// What `adaptpool pool` does to each of its inputs.
struct PoolSettings {
  bool joins() const { return joining != Joining::kNone; }

  // What follows a file's stem or a member's name, for each spec: "", or ".0", ".1" and so on.
  std::string LevelSuffix(size_t level) const {
    return specs.size() == 1 ? "" : "." + std::to_string(level);
  }

  // What follows that, for each tensor of a result: "", and ".indices" and its like if asked for.
  std::vector<std::string> TensorSuffixes() const {
    std::vector<std::string> suffixes;
    for (const ResultField& field : kResultFields) {
      if (field.request == nullptr || specs.front().*field.request)
        suffixes.push_back(SuffixOf(field));
    }
    return suffixes;
  }

  std::vector<Spec> specs;
  // The members of an archive to pool. If empty, all that can be, provided they are alike.
  std::set<std::string> tensors;
  SideMembers side_members;
  // Whether the specs' spans come from offsets.
  bool offsets = false;
  // Whether the specs are the levels of --factors.
  bool pyramid = false;
  // Globs of the files and folders that are no inputs.
  std::vector<std::string> excluded;
  Joining joining = Joining::kNone;
  // Whether NumPy's nameless 2-byte type is bfloat16.
  bool bfloat16 = false;
  bool skip_existing = false;
  bool overwrite = false;
  bool sync = true;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_SETTINGS_H_
