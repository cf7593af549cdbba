#ifndef ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_
#define ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/formats/bytes.h"

namespace adaptpool::cli {

// Tells files apart whatever their paths are: the device and the inode.
using FileId = std::pair<dev_t, ino_t>;

struct PathStatus {
  bool folder() const { return S_ISDIR(mode); }
  bool regular() const { return S_ISREG(mode); }
  bool IsUnchangedSince(const PathStatus& then) const {
    return id == then.id && size == then.size && modified == then.modified && mode == then.mode;
  }

  FileId id;
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;
  nlink_t links = 0;
  int64_t size = 0;
  // The mtime and the ctime, in seconds and nanoseconds.
  std::pair<int64_t, int64_t> modified;
  std::pair<int64_t, int64_t> changed;
};

// StatPath follows a symbolic link, and StatLink does not. On failure, errno says why.
std::optional<PathStatus> StatPath(const std::string& path);
std::optional<PathStatus> StatLink(const std::string& path);
std::optional<PathStatus> StatDescriptor(int descriptor);

// An open regular file. It is read and not mapped, so that one which shrinks meanwhile gives an
// error and not SIGBUS, and a large one does not count as resident memory.
class File final : public ByteStore {
 public:
  static absl::StatusOr<std::unique_ptr<File>> OpenForReading(const std::string& path);

  // Takes over `descriptor`, an empty file. A failed write calls it `name`.
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override;

  int descriptor() const { return descriptor_; }
  PathStatus status() const { return StatDescriptor(descriptor_).value_or(PathStatus()); }
  int64_t size() const override { return size_; }
  absl::Status Write(int64_t offset, std::span<const std::byte> bytes) override;

  // Sync waits until the file is durable. StartSync lets the disk begin, so that it waits less.
  void StartSync() const;
  absl::Status Sync() const;

 private:
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override;

  int descriptor_;
  std::string name_;
  int64_t size_ = 0;
};

// "cannot ACTION: " and what errno says. Its code is never UNAVAILABLE, which stands for the
// server.
absl::Status SystemError(const std::string& action, int error_number);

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
