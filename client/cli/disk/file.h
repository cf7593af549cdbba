// Paths and folders.

#ifndef ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_
#define ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/disk_file.h"

namespace adaptpool::cli {

// Paths stay strings: a batch holds many, and a std::filesystem::path keeps a list of its parts.
std::string FolderOf(const std::string& path);
std::string BaseName(const std::string& path);
std::string JoinPath(const std::string& folder, const std::string& name);

// One spelling for each place, which need not exist: absolute, with no links and no final slash.
std::string RealPath(const std::string& path);

// RealPath, which asks the file system once for each path.
class RealPaths {
 public:
  const std::string& Of(const std::string& path) {
    auto [entry, is_new] = known_.try_emplace(path);
    if (is_new) entry->second = RealPath(path);
    return entry->second;
  }

 private:
  std::map<std::string, std::string> known_;
};

// Makes the names in a folder durable.
absl::Status SyncFolder(const std::string& folder);

// A file that is not there is no error.
absl::Status RemoveFile(const std::string& path);

// The names in a folder, sorted.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_
