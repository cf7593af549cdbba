#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_TENSOR_MEMORY_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_TENSOR_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "client/cpp/transport/shared_region.h"

namespace adaptpool::client {

// The memory of a SharedTensor, which a server can map and a fork does not share. Safe across
// threads.
//
// Before a fork it becomes a private mapping of its memfd, which nobody writes again. That copies
// nothing: the kernel copies a page when either process writes it, as for any memory. It is shared
// anew, in another memfd, by the first job that takes the whole of it.
class TensorMemory {
 public:
  // As SharedRegion::Create.
  static absl::StatusOr<std::shared_ptr<TensorMemory>> Create(int64_t size);
  ~TensorMemory();

  std::span<std::byte> bytes() const { return bytes_; }

  // The region in which a server can read a job's `input`, or null. It must not change meanwhile.
  std::shared_ptr<SharedRegion> RegionOf(std::span<const std::byte> input);

 private:
  static void BeforeFork();

  std::span<std::byte> bytes_;
  std::shared_ptr<SharedRegion> region_;  // Null while the memory is private.
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_TENSOR_MEMORY_H_
