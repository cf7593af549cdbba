#include "client/cli/disk/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace adaptpool::cli {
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

absl::StatusOr<std::unique_ptr<File>> File::OpenForReading(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return SystemError("open it", errno);
  auto file = std::make_unique<File>(descriptor, path);
  const std::optional<PathStatus> status = StatDescriptor(descriptor);
  if (!status) return SystemError("open it", errno);
  if (!status->regular()) return absl::InvalidArgumentError("this is not a regular file");
  file->size_ = status->size;
  return file;
}

File::~File() { close(descriptor_); }

absl::Status File::Write(int64_t offset, std::span<const std::byte> bytes) {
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

void File::StartSync() const {
#ifdef SYNC_FILE_RANGE_WRITE
  sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
}

absl::Status File::Sync() const {
  // EINVAL is from a file system that has no way to sync.
  if (fsync(descriptor_) == 0 || errno == EINVAL) return absl::OkStatus();
  return SystemError("write " + name_, errno);
}

absl::Status File::ReadInside(int64_t offset, std::span<std::byte> out) {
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

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string JoinPath(const std::string& folder, const std::string& name) {
  return absl::StrCat(folder, folder.ends_with('/') ? "" : "/", name);
}

std::string RealPath(const std::string& path) {
  std::error_code error;
  const std::filesystem::path real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return error ? path : (real / "").parent_path().string();
}

absl::Status SyncFolder(const std::string& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor >= 0) return File(descriptor, folder).Sync();
  // A folder that may be written but not read cannot be synced.
  return errno == EACCES ? absl::OkStatus() : SystemError("write " + folder, errno);
}

absl::Status RemoveFile(const std::string& path) {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return SystemError("remove " + path, errno);
}

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  if (error) return SystemError("list it", error.value());
  std::ranges::sort(names);
  return names;
}

}  // namespace adaptpool::cli
