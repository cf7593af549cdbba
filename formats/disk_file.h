#ifndef ADAPTPOOL_FORMATS_DISK_FILE_H_
#define ADAPTPOOL_FORMATS_DISK_FILE_H_

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/bytes.h"

namespace adaptpool {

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
class DiskFile final : public ByteStore {
 public:
  static absl::StatusOr<std::unique_ptr<DiskFile>> OpenForReading(const std::string& path);
  // Takes over `descriptor`, which is open for reading. INVALID_ARGUMENT unless it is a regular
  // file.
  static absl::StatusOr<std::unique_ptr<DiskFile>> Adopt(int descriptor);

  // Takes over `descriptor`, an empty file. A failed write calls it `name`.
  DiskFile(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  DiskFile(const DiskFile&) = delete;
  DiskFile& operator=(const DiskFile&) = delete;
  ~DiskFile() override;

  int descriptor() const { return descriptor_; }
  PathStatus status() const { return StatDescriptor(descriptor_).value_or(PathStatus()); }
  // What `status` was when it was opened for reading.
  const PathStatus& opened() const { return opened_; }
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
  PathStatus opened_;
};

// "cannot ACTION: " and what errno says. Its code is never UNAVAILABLE, which stands for the
// server.
absl::Status SystemError(const std::string& action, int error_number);

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_DISK_FILE_H_
