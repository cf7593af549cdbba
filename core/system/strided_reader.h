#ifndef ADAPTPOOL_CORE_SYSTEM_STRIDED_READER_H_
#define ADAPTPOOL_CORE_SYSTEM_STRIDED_READER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "adaptpool/tensor.h"

namespace adaptpool::internal {

template <typename T>
std::vector<T> Permuted(const std::vector<T>& entries, std::span<const int> order) {
  std::vector<T> permuted;
  permuted.reserve(order.size());
  for (const int axis : order) permuted.push_back(entries[axis]);
  return permuted;
}

// Reads a tensor that has any strides and byte order as a dense, little-endian one.
class StridedReader {
 public:
  StridedReader(int64_t element_bytes, std::span<const int64_t> shape,
                std::span<const int64_t> strides, bool big_endian = false);

  // Whether its memory is that already.
  bool is_dense() const;
  // The bytes of memory that it spans, which saturate, and where in them element 0 lies.
  int64_t extent() const { return extent_; }
  int64_t origin() const { return origin_; }

  // Where in those an element of the dense tensor lies.
  int64_t OffsetOf(int64_t element) const;

  // Fills `to` with the dense tensor's bytes from `first` on. Both count whole elements.
  void Read(std::span<const std::byte> memory, int64_t first, std::span<std::byte> to) const;

 private:
  struct Axis {
    int64_t length;
    int64_t stride;
  };

  int64_t element_bytes_;
  bool swaps_;
  std::vector<Axis> axes_;  // From the innermost on, and merged where they can be. Never empty.
  int64_t extent_;
  int64_t origin_ = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_SYSTEM_STRIDED_READER_H_
