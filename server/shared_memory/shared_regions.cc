#include "server/shared_memory/shared_regions.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::server {
namespace {

constexpr size_t kTokenBytes = 16;

// Touching a page past a file's end is SIGBUS, and so is a huge page that the system has run out
// of. The seals come first: they fix the size, and asking for them reaches no file system's driver.
absl::StatusOr<struct stat> CheckMemfd(int fd) {
  constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW;
  if (fd < 0) return absl::InvalidArgumentError("attach came without a descriptor");
  if (const int seals = fcntl(fd, F_GET_SEALS); seals < 0 || (seals & kSeals) != kSeals) {
    return absl::InvalidArgumentError(
        "the descriptor is not a memfd that is sealed with F_SEAL_SHRINK and F_SEAL_GROW");
  }
  struct stat file = {};
  if (fstat(fd, &file) != 0 || file.st_size <= 0) {
    return absl::InvalidArgumentError("the memfd is empty");
  }
  if (struct statfs system = {}; fstatfs(fd, &system) != 0 || system.f_type != TMPFS_MAGIC) {
    return absl::InvalidArgumentError("the memfd is not on tmpfs; make it without MFD_HUGETLB");
  }
  return file;
}

}  // namespace

absl::StatusOr<std::string> SharedRegions::Attach(int fd) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const struct stat file, CheckMemfd(fd));
  ADAPTPOOL_ASSIGN_OR_RETURN(Admission::RegionLease lease, admission_.AdmitRegion(file.st_size));
  std::string token(kTokenBytes, '\0');
  if (getentropy(token.data(), token.size()) != 0) {
    return absl::InternalError("the system has no random bytes for a token");
  }
  const auto size = static_cast<size_t>(file.st_size);
  void* const address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (address == MAP_FAILED) {
    const int error = errno;
    return absl::Status(
        error == ENOMEM ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInvalidArgument,
        "cannot map the memfd for reading and writing: " + std::generic_category().message(error));
  }
  SharedSpan region = {
      .bytes = {static_cast<std::byte*>(address), size},
      .inode = file.st_ino,
      .mapping = std::shared_ptr<void>(
          address, [size, lease = std::move(lease)](void* start) { munmap(start, size); })};
  const std::scoped_lock lock(mutex_);
  regions_.emplace(token, std::move(region));
  return token;
}

void SharedRegions::Release(const std::string& token) {
  decltype(regions_)::node_type released;  // Unmapped outside the lock, since that can take long.
  const std::scoped_lock lock(mutex_);
  released = regions_.extract(token);
}

absl::StatusOr<SharedSpan> SharedRegions::Find(const wire::SharedBytes& range,
                                               const char* field) const {
  if (range == wire::SharedBytes()) return SharedSpan();
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(range.token);
  if (found == regions_.end()) {
    return absl::NotFoundError(absl::StrCat(
        field, ".token is not known: its connection has closed, or the server has restarted"));
  }
  const SharedSpan& region = found->second;
  const int64_t size = std::ssize(region.bytes);
  if (range.offset < 0 || range.size < 0 || range.size > size - range.offset) {
    return absl::InvalidArgumentError(absl::StrCat(field, " has offset ", range.offset,
                                                   " and size ", range.size,
                                                   ", but its region has ", size, " bytes"));
  }
  return SharedSpan{region.bytes.subspan(range.offset, range.size), region.inode, range.offset,
                    region.mapping};
}

}  // namespace adaptpool::server
