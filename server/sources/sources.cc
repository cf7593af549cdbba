#include "server/sources/sources.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"
#include "formats/tensor_file.h"

namespace adaptpool::server {
namespace {

// Enough reads in flight to hide the latency of a bucket, and at a chunk each little memory.
constexpr int kMostThreadsPerSource = 64;

absl::Status NoSuchFileError() {
  return absl::NotFoundError("there is no such regular file in the source");
}

// Whether a failed open says something about the name, and not about the file or the machine.
bool IsAboutName(int error) {
  constexpr int kErrors[] = {ENOENT, ENOTDIR, EXDEV, ELOOP, ENAMETOOLONG, ENXIO, ENODEV, EAGAIN};
  return std::ranges::count(kErrors, error) > 0;
}

}  // namespace

Source::Place::~Place() {
  source_.bytes_ -= bytes_;
  --source_.threads_;
}

absl::Status Source::Place::Hold(int64_t bytes) {
  const int64_t before = std::exchange(bytes_, bytes);
  const int64_t of_others = source_.bytes_.fetch_add(bytes - before) - before;
  // The job's own size does not count, or small jobs would keep a large one out.
  if (of_others < source_.max_bytes_) return absl::OkStatus();
  return source_.BusyError("hold its share of --memory-budget");
}

absl::StatusOr<std::unique_ptr<DiskFile>> Source::Place::Open(const std::string& name) const {
  // The system would take a NUL for the name's end.
  if (name.find('\0') != std::string::npos) return NoSuchFileError();
  const int descriptor =
      source_.OpenBeneath(name.substr(std::min(source_.name_.size() + 1, name.size())));
  if (descriptor < 0) {
    const int error = errno;
    if (error == EMFILE || error == ENFILE) return source_.BusyError("have no descriptor left");
    return IsAboutName(error) ? NoSuchFileError() : SystemError("open it", error);
  }
  absl::StatusOr<std::unique_ptr<DiskFile>> file = DiskFile::Adopt(descriptor);
  if (absl::IsInvalidArgument(file.status())) return NoSuchFileError();
  return file;
}

Source::Source(std::string name, std::string folder, const Limits& limits, int count)
    : name_(std::move(name)),
      folder_(std::move(folder)),
      max_threads_(std::clamp(limits.max_calls / (2 * count), 1, kMostThreadsPerSource)),
      max_bytes_(limits.memory_budget / (2 * count)) {}

absl::StatusOr<std::unique_ptr<Source::Place>> Source::Enter() {
  if (++threads_ <= max_threads_) return std::make_unique<Place>(*this);
  --threads_;
  return BusyError(
      absl::StrCat("are at their limit of ", max_threads_, ", its share of --max-calls"));
}

absl::Status Source::Check() const {
  const int descriptor = OpenBeneath(".");
  const int error = errno;
  if (descriptor >= 0) close(descriptor);
  // A folder that cannot be listed may still be searched.
  if (descriptor >= 0 || error == EACCES) return absl::OkStatus();
  return InContext("--source " + name_,
                   SystemError("open it by openat2, which came with Linux 5.6", error));
}

int Source::OpenBeneath(const std::string& path) const {
  // Opened each time, so that a volume which is mounted anew is found.
  const int root = open(folder_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (root < 0) return -1;
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                        .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  // EAGAIN means that a rename, anywhere on the machine, came while the path took a step up.
  constexpr int kAttempts = 64;
  int descriptor = -1;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    descriptor = static_cast<int>(syscall(SYS_openat2, root, path.c_str(), &how, sizeof how));
    if (descriptor >= 0 || (errno != EAGAIN && errno != EINTR)) break;
  }
  const int error = errno;
  close(root);
  errno = error;
  return descriptor;
}

absl::Status Source::BusyError(const std::string& reason) const {
  return absl::UnavailableError(
      absl::StrCat("the server is busy: the calls in the source ", name_, " ", reason, "; retry"));
}

Sources::Sources(const SourceFolders& folders, const Limits& limits,
                 std::chrono::milliseconds stall_timeout)
    : stall_timeout_(stall_timeout) {
  for (const auto& [name, folder] : folders) {
    sources_.try_emplace(name, name, folder, limits, static_cast<int>(folders.size()));
  }
}

absl::Status Sources::Check() const {
  for (const auto& [name, source] : sources_) ADAPTPOOL_RETURN_IF_ERROR(source.Check());
  return absl::OkStatus();
}

std::vector<std::string> Sources::names() const {
  std::vector<std::string> names;
  names.reserve(sources_.size());
  for (const auto& [name, source] : sources_) names.push_back(name);
  return names;
}

absl::StatusOr<Source*> Sources::Find(const std::string& name) {
  const auto found = sources_.find(name.substr(0, name.find('/')));
  if (found != sources_.end()) return &found->second;
  return absl::NotFoundError(sources_.empty()
                                 ? "the server has no source; start it with --source NAME=DIR"
                                 : "it is in no source; a name starts with " +
                                       absl::StrJoin(names(), "/ or ") + "/");
}

}  // namespace adaptpool::server
