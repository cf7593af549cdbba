#include "formats/disk_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace adaptpool {
namespace {

template <typename Target>
std::optional<PathStatus> StatWith(int (*call)(Target, struct stat*), Target target) {
  struct stat status = {};
  if (call(target, &status) != 0) return std::nullopt;
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec modified = status.st_mtim, changed = status.st_ctim;
#endif
  return PathStatus{.id = {status.st_dev, status.st_ino},
                    .mode = status.st_mode,
                    .owner = status.st_uid,
                    .group = status.st_gid,
                    .links = status.st_nlink,
                    .size = status.st_size,
                    .modified = {modified.tv_sec, modified.tv_nsec},
                    .changed = {changed.tv_sec, changed.tv_nsec}};
}

}  // namespace

std::optional<PathStatus> StatPath(const std::string& path) { return StatWith(stat, path.c_str()); }
std::optional<PathStatus> StatLink(const std::string& path) {
  return StatWith(lstat, path.c_str());
}
std::optional<PathStatus> StatDescriptor(int descriptor) { return StatWith(fstat, descriptor); }

absl::StatusOr<std::unique_ptr<DiskFile>> DiskFile::OpenForReading(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return SystemError("open it", errno);
  return Adopt(descriptor);
}

absl::StatusOr<std::unique_ptr<DiskFile>> DiskFile::Adopt(int descriptor) {
  auto file = std::make_unique<DiskFile>(descriptor, "it");
  const std::optional<PathStatus> status = StatDescriptor(descriptor);
  if (!status) return SystemError("open it", errno);
  if (!status->regular()) return absl::InvalidArgumentError("this is not a regular file");
  file->size_ = status->size;
  file->opened_ = *status;
  return file;
}

DiskFile::~DiskFile() { close(descriptor_); }

absl::Status DiskFile::Write(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("write " + name_, errno);
    offset += count;
    bytes = bytes.subspan(count);
    size_ = std::max(size_, offset);
  }
  return absl::OkStatus();
}

void DiskFile::StartSync() const {
#ifdef SYNC_FILE_RANGE_WRITE
  sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
}

absl::Status DiskFile::Sync() const {
  // EINVAL is from a file system that has no way to sync.
  if (fsync(descriptor_) == 0 || errno == EINVAL) return absl::OkStatus();
  return SystemError("write " + name_, errno);
}

absl::Status DiskFile::ReadInside(int64_t offset, std::span<std::byte> out) {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError("read it", errno);
    if (count == 0) return absl::DataLossError("truncated: it shrank while it was being read");
    offset += count;
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

absl::Status SystemError(const std::string& action, int error_number) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot ", action, ": ", std::generic_category().message(error_number)));
}

}  // namespace adaptpool
