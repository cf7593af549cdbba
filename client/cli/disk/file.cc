#include "client/cli/disk/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace adaptpool::cli {

absl::StatusOr<std::unique_ptr<File>> File::OpenForReading(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return SystemError("open it", errno);
  auto file = std::make_unique<File>(descriptor, path);
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return SystemError("open it", errno);
  if (!S_ISREG(status.st_mode)) return absl::InvalidArgumentError("this is not a regular file");
  file->size_ = status.st_size;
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

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder) {
  DIR* stream = opendir(folder.c_str());
  if (stream == nullptr) return SystemError("list it", errno);
  const absl::Cleanup close_stream = [stream] { closedir(stream); };
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(stream);
    if (entry == nullptr) break;
    std::string name = entry->d_name;
    if (name != "." && name != "..") names.push_back(std::move(name));
  }
  if (errno != 0) return SystemError("list it", errno);
  std::ranges::sort(names);
  return names;
}

}  // namespace adaptpool::cli
