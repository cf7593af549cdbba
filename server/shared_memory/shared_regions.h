#ifndef ADAPTPOOL_SERVER_SHARED_MEMORY_SHARED_REGIONS_H_
#define ADAPTPOOL_SERVER_SHARED_MEMORY_SHARED_REGIONS_H_

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "proto/codec/request.h"
#include "server/admission/admission.h"

namespace adaptpool::server {

// Bytes of a region, which stays mapped, and counted, while this lives. Its client may change them
// at any moment.
struct SharedSpan {
  // Also where one memfd has been attached twice.
  bool Overlaps(const SharedSpan& other) const {
    return inode == other.inode && !bytes.empty() && !other.bytes.empty() &&
           offset < other.offset + std::ssize(other.bytes) &&
           other.offset < offset + std::ssize(bytes);
  }

  std::span<std::byte> bytes;
  ino_t inode = 0;
  int64_t offset = 0;
  std::shared_ptr<const void> mapping;
};

// The memfds that clients have attached, by their tokens. Safe across threads.
//
// A token is all that keeps one client from another's memory, so no error or log line has one.
class SharedRegions {
 public:
  explicit SharedRegions(Admission& admission) : admission_(admission) {}

  // Maps a memfd, if no access to it can fault, and returns its token. `fd` is borrowed.
  absl::StatusOr<std::string> Attach(int fd);
  void Release(const std::string& token);

  // `field` names the range in an error. One that is unset gives no bytes.
  absl::StatusOr<SharedSpan> Find(const wire::SharedBytes& range, const char* field) const;

 private:
  Admission& admission_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, SharedSpan> regions_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SHARED_MEMORY_SHARED_REGIONS_H_
