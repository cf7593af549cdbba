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
                .insert(JoinPath(folder,
                                 absl::StrCat(kOwnFilePrefix, absl::Hex(number), kTemporarySuffix)))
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
int OpenUnnamed([[maybe_unused]] const std::string& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  static const bool can_be_named = access("/proc/self/fd", X_OK) == 0;
  if (can_be_named) return open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
#endif
  errno = EOPNOTSUPP;
  return -1;
}

// It can be read only by changing it, which must be done before there are threads.
const mode_t kUmask = [] {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}();

int LinkUnnamed(int descriptor, const std::string& path) {
  const std::string self = absl::StrCat("/proc/self/fd/", descriptor);
  return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

}  // namespace

void Readers::Narrow(const PathStatus& input) {
  const bool group_reads = (input.mode & S_IRGRP) != 0;
  if (group_reads && (input.mode & S_IROTH) != 0) return;
  group =
      group_reads && (everyone || group == input.group) ? std::optional(input.group) : std::nullopt;
  everyone = false;
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path,
                                                               const Readers& readers) {
  return CreateAs(path, readers, path);
}

absl::StatusOr<std::unique_ptr<ByteStore>> OutputFile::CreateScratch(const std::string& path) {
  ADAPTPOOL_ASSIGN_OR_RETURN(
      const std::unique_ptr<OutputFile> scratch,
      CreateAs(path, {.everyone = false}, "a scratch file in " + FolderOf(path)));
  return std::move(scratch->file_);
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::CreateAs(
    const std::string& path, const Readers& readers, const std::string& name_in_errors) {
  std::unique_ptr<OutputFile> output(new OutputFile(path));
  int error = output->Open(readers, name_in_errors);
  if (error == ENOENT) {
    std::error_code folder_error;
    std::filesystem::create_directories(FolderOf(path), folder_error);
    error = folder_error ? folder_error.value() : output->Open(readers, name_in_errors);
  }
  if (error != 0) return SystemError("write " + name_in_errors, error);
  return output;
}

OutputFile::~OutputFile() {
  if (temporary_path_.empty()) return;
  unlink(temporary_path_.c_str());
  TemporaryNames::Get().Forget(temporary_path_);
}

int OutputFile::Open(const Readers& readers, const std::string& name_in_errors) {
  const std::optional<PathStatus> old = StatPath(path_);
  const bool replaces = old && old->regular();
  // Any other file starts private, since whoever opens it keeps that access.
  const bool ordinary = readers.everyone && !replaces;
  const mode_t first_mode = ordinary ? 0666 : 0600;
  int descriptor = OpenUnnamed(FolderOf(path_), first_mode);
  if (descriptor < 0) {
    TemporaryNames& names = TemporaryNames::Get();
    const auto permit = names.Permit();
    const std::string path = names.Add(FolderOf(path_));
    descriptor = open(path.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, first_mode);
    if (descriptor < 0) {
      const int error = errno;
      names.Forget(path);
      return error;
    }
    flock(descriptor, LOCK_EX | LOCK_NB);
    temporary_path_ = path;
  }
  file_ = std::make_unique<DiskFile>(descriptor, name_in_errors);
  if (ordinary) return 0;
  mode_t mode = replaces ? old->mode & 0777 : 0666 & ~kUmask;
  if (!readers.everyone) mode &= readers.group == file_->status().group ? 0770 : 0700;
  // This fails on a file system that has no permissions, where there are none to keep.
  fchmod(descriptor, mode);
  return 0;
}

// Does all that a full disk could fail, so that little can come between the renames of a set.
int OutputFile::PrepareName() {
  const int descriptor = file_->descriptor();
  // NFS reports a full disk only when the file is closed.
  if (!temporary_path_.empty()) return close(dup(descriptor)) == 0 ? 0 : errno;
  if (!StatLink(path_)) return 0;
  // A link cannot replace a file, but a rename can.
  flock(descriptor, LOCK_EX | LOCK_NB);
  temporary_path_ = TemporaryNames::Get().Add(FolderOf(path_));
  return LinkUnnamed(descriptor, temporary_path_);
}

int OutputFile::TakeName() {
  if (temporary_path_.empty()) return LinkUnnamed(file_->descriptor(), path_);
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) return errno;
  TemporaryNames::Get().Forget(std::exchange(temporary_path_, ""));
  return 0;
}

absl::Status OutputFile::Publish(std::span<const std::unique_ptr<OutputFile>> files,
                                 std::span<const std::string> outdated) {
  const auto permit = TemporaryNames::Get().Permit();
  for (const std::unique_ptr<OutputFile>& file : files) {
    if (const int error = file->PrepareName(); error != 0) {
      return SystemError("write " + file->path_, error);
    }
  }
  for (size_t i = files.size(); i-- > 1;) {
    if (StatLink(files[i]->path_)) ADAPTPOOL_RETURN_IF_ERROR(RemoveFile(files[i]->path_));
  }
  for (const std::string& path : outdated) ADAPTPOOL_RETURN_IF_ERROR(RemoveFile(path));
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
    if (!name.starts_with(kOwnFilePrefix) || !name.ends_with(kTemporarySuffix)) continue;
    const std::string path = JoinPath(folder, name);
    const absl::StatusOr<std::unique_ptr<DiskFile>> file = DiskFile::OpenForReading(path);
    if (file.ok() && flock((*file)->descriptor(), LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
  }
}

}  // namespace adaptpool::cli
