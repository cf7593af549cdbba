#ifndef ADAPTPOOL_BUFFER_H_
#define ADAPTPOOL_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"

namespace adaptpool {

// Owns uninitialized bytes, aligned to a cache line.
//
// Writing to pages fresh from the system costs about ten times as much as writing to used ones, so
// large buffers return to a bounded, process-wide cache when they are destroyed. Any thread may
// allocate or destroy a buffer.
class Buffer {
 public:
  // RESOURCE_EXHAUSTED if the system has no such memory.
  static absl::StatusOr<Buffer> Allocate(int64_t size);

  // Bounds the bytes kept for reuse, and frees those above the bound. The default is 128 MiB.
  static void SetCacheLimit(int64_t bytes);

  Buffer() = default;
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  std::byte* data() { return data_; }
  const std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<std::byte> span() { return {data_, size_}; }
  std::span<const std::byte> span() const { return {data_, size_}; }

 private:
  void Release();

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace adaptpool

#endif  // ADAPTPOOL_BUFFER_H_
