#include "client/cli/disk/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <shared_mutex>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::cli {
namespace {

constexpr const char* kTemporaryPrefix = ".adaptpool-";
constexpr const char* kTemporarySuffix = ".tmp";

// The temporary names that this process has on disk.
class TemporaryNames {
 public:
  static TemporaryNames& Get() {
    static auto* const names = new TemporaryNames;
    return *names;
  }

  // To be held while a name is made or changed.
  std::shared_lock<std::shared_mutex> Permit() { return std::shared_lock(permits_); }

  std::string Add(const std::string& folder) {
    const std::scoped_lock lock(mutex_);
    // Random, since machines and containers that share a folder do not have distinct process IDs.
    const uint64_t number = std::uniform_int_distribution<uint64_t>()(random_);
    return *paths_
                .insert(JoinPath(
                    folder, absl::StrCat(kTemporaryPrefix, absl::Hex(number), kTemporarySuffix)))
                .first;
  }

  void Forget(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    paths_.erase(path);
  }

  void RemoveAllForGood() {
    permits_.lock();
    const std::scoped_lock lock(mutex_);
    for (const std::string& path : paths_) unlink(path.c_str());
  }

 private:
  std::shared_mutex permits_;
  std::mutex mutex_;
  std::random_device random_;
  std::set<std::string> paths_;
};

// Fails with EOPNOTSUPP where there is no /proc, through which such a file gets its name.
int OpenUnnamed([[maybe_unused]] const std::string& folder) {
#ifdef O_TMPFILE
  static const bool can_be_named = access("/proc/self/fd", X_OK) == 0;
  if (can_be_named) return open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
#endif
  errno = EOPNOTSUPP;
  return -1;
}

std::optional<mode_t> PermissionsOf(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
}

int LinkUnnamed(int descriptor, const std::string& path) {
  const std::string self = absl::StrCat("/proc/self/fd/", descriptor);
  return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  return CreateAs(path, path);
}

absl::StatusOr<std::unique_ptr<ByteStore>> OutputFile::CreateScratch(const std::string& path) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> scratch,
                             CreateAs(path, "a scratch file in " + FolderOf(path)));
  return std::move(scratch->file_);
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::CreateAs(
    const std::string& path, const std::string& name_in_errors) {
  std::unique_ptr<OutputFile> output(new OutputFile(path));
  int error = output->Open(name_in_errors);
  if (error == ENOENT) {
    std::error_code folder_error;
    std::filesystem::create_directories(FolderOf(path), folder_error);
    error = folder_error ? folder_error.value() : output->Open(name_in_errors);
  }
  if (error != 0) return SystemError("write " + name_in_errors, error);
  return output;
}

OutputFile::~OutputFile() {
  if (temporary_path_.empty()) return;
  unlink(temporary_path_.c_str());
  TemporaryNames::Get().Forget(temporary_path_);
}

int OutputFile::Open(const std::string& name_in_errors) {
  const std::optional<mode_t> permissions = PermissionsOf(path_);
  int descriptor = OpenUnnamed(FolderOf(path_));
  if (descriptor < 0) {
    TemporaryNames& names = TemporaryNames::Get();
    const auto permit = names.Permit();
    const std::string path = names.Add(FolderOf(path_));
    descriptor =
        open(path.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, permissions.value_or(0666));
    if (descriptor < 0) {
      const int error = errno;
      names.Forget(path);
      return error;
    }
    flock(descriptor, LOCK_EX | LOCK_NB);
    temporary_path_ = path;
  }
  // This fails on a file system that has no permissions, where there are none to keep.
  if (permissions) fchmod(descriptor, *permissions);
  file_ = std::make_unique<File>(descriptor, name_in_errors);
  return 0;
}

int OutputFile::TakeName() {
  const int descriptor = file_->descriptor();
  if (temporary_path_.empty()) {
    if (const int error = LinkUnnamed(descriptor, path_); error != EEXIST) return error;
    // A link cannot replace a file, but a rename can.
    flock(descriptor, LOCK_EX | LOCK_NB);
    temporary_path_ = TemporaryNames::Get().Add(FolderOf(path_));
    if (const int error = LinkUnnamed(descriptor, temporary_path_); error != 0) return error;
  } else if (close(dup(descriptor)) != 0) {
    return errno;  // NFS reports a full disk only when the file is closed.
  }
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) return errno;
  TemporaryNames::Get().Forget(std::exchange(temporary_path_, ""));
  return 0;
}

absl::Status OutputFile::Publish(std::span<const std::unique_ptr<OutputFile>> files,
                                 std::span<const std::string> outdated) {
  const auto permit = TemporaryNames::Get().Permit();
  for (const std::string& path : outdated) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) return SystemError("replace " + path, errno);
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (const int error = files[i]->TakeName(); error != 0) {
      for (const auto& published : files.first(i)) unlink(published->path_.c_str());
      return SystemError("write " + files[i]->path_, error);
    }
  }
  return absl::OkStatus();
}

void OutputFile::AbandonAll() { TemporaryNames::Get().RemoveAllForGood(); }

void OutputFile::RemoveAbandoned(const std::string& folder) {
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(folder);
  if (!names.ok()) return;
  for (const std::string& name : *names) {
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(kTemporarySuffix)) continue;
    const std::string path = JoinPath(folder, name);
    const absl::StatusOr<std::unique_ptr<File>> file = File::OpenForReading(path);
    if (file.ok() && flock((*file)->descriptor(), LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
  }
}

}  // namespace adaptpool::cli
