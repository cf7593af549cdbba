#include "client/cpp/transport/shared_region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::client {
namespace {

// Nothing refuses a memfd that is larger than the machine's memory, and one above the limit on a
// file's size raises SIGXFSZ.
uint64_t LargestMemfd() {
  struct sysinfo machine = {};
  rlimit file_size = {};
  sysinfo(&machine);
  getrlimit(RLIMIT_FSIZE, &file_size);
  return std::min<uint64_t>((machine.totalram + machine.totalswap) * machine.mem_unit,
                            file_size.rlim_cur);
}

absl::Status NoSharedMemoryError(int64_t size, int error) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot allocate ", size,
                   " bytes of shared memory: ", std::generic_category().message(error)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedRegion>> SharedRegion::Create(int64_t size) {
  size = std::max<int64_t>(size, 1);
  if (std::cmp_greater(size, LargestMemfd())) return NoSharedMemoryError(size, ENOMEM);
  auto region = std::make_unique<SharedRegion>();
  region->memfd_ = wire::Descriptor(memfd_create("adaptpool", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int fd = region->memfd_.get();
  if (fd < 0 || ftruncate(fd, size) != 0 ||
      fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return NoSharedMemoryError(size, errno);
  }
  // Populated, so that its pages are charged to this process, and not to the server.
  void* const address =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
  if (address == MAP_FAILED) return NoSharedMemoryError(size, errno);
  region->bytes_ = {static_cast<std::byte*>(address), static_cast<size_t>(size)};
  region->owns_mapping_ = true;
  return region;
}

SharedRegion::~SharedRegion() {
  if (owns_mapping_) munmap(bytes_.data(), bytes_.size());
}

std::span<std::byte> SharedRegion::ReleaseMapping() {
  owns_mapping_ = false;
  return bytes_;
}

bool SharedRegion::MapOver(std::span<std::byte> memory, int flags) {
  if (mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE, flags | MAP_FIXED, memfd_.get(),
           0) == MAP_FAILED) {
    return false;
  }
  if (owns_mapping_) {
    munmap(ReleaseMapping().data(), bytes_.size());
    bytes_ = memory;
  }
  return true;
}

bool SharedRegion::is_attached() const {
  const std::scoped_lock lock(mutex_);
  return connection_ && connection_->is_open();
}

absl::Status SharedRegion::Attach(MemoryConnection connection, const Bounds& bounds) {
  // Not under the lock: each caller waits within its own deadline.
  ADAPTPOOL_RETURN_IF_ERROR(connection.Send(wire::EncodeMemoryAttach(), bounds, memfd_.get()));
  ADAPTPOOL_ASSIGN_OR_RETURN(wire::MemoryResponse response, connection.Receive(bounds));
  const std::scoped_lock lock(mutex_);
  // Another thread was quicker, and its token may be in use.
  if (connection_ && connection_->is_open()) return absl::OkStatus();
  connection_ = std::move(connection);
  token_ = std::move(response.token);
  return absl::OkStatus();
}

wire::SharedBytes SharedRegion::NameOf(std::span<const std::byte> part) const {
  const std::scoped_lock lock(mutex_);
  return {token_, part.data() - bytes_.data(), std::ssize(part)};
}

}  // namespace adaptpool::client
