#include "core/system/strided_reader.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "core/base/arithmetic.h"

namespace adaptpool::internal {
namespace {

template <typename Bits>
void CopyElements(const std::byte* from, int64_t stride, int64_t count, bool swaps, std::byte* to) {
  if (stride == sizeof(Bits) && !swaps) {
    std::memcpy(to, from, count * sizeof(Bits));
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, from + i * stride, sizeof(bits));
    if (swaps) bits = static_cast<Bits>(__builtin_bswap64(bits) >> (64 - 8 * sizeof(bits)));
    std::memcpy(to + i * sizeof(bits), &bits, sizeof(bits));
  }
}

}  // namespace

StridedReader::StridedReader(int64_t element_bytes, std::span<const int64_t> shape,
                             std::span<const int64_t> strides, bool big_endian)
    : element_bytes_(element_bytes),
      swaps_(big_endian && element_bytes > 1),
      axes_({{1, element_bytes}}),
      extent_(element_bytes) {
  if (std::ranges::count(shape, 0) > 0) {
    extent_ = 0;
    swaps_ = false;
    return;
  }
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    const int64_t stride = std::max(strides[axis], -INT64_MAX);
    const int64_t reach = SaturatingMul(shape[axis] - 1, stride < 0 ? -stride : stride);
    extent_ = SaturatingAdd(extent_, reach);
    if (stride < 0) origin_ = SaturatingAdd(origin_, reach);
    Axis& inner = axes_.back();
    if (inner.length == 1) {
      inner = {shape[axis], stride};
    } else if (SaturatingMul(inner.length, inner.stride) == stride) {
      inner.length *= shape[axis];
    } else {
      axes_.push_back({shape[axis], stride});
    }
  }
}

bool StridedReader::is_dense() const {
  return axes_.size() == 1 && axes_[0].stride == element_bytes_ && !swaps_;
}

int64_t StridedReader::OffsetOf(int64_t element) const {
  int64_t offset = origin_;
  for (size_t i = 0; i + 1 < axes_.size(); element /= axes_[i++].length)
    offset += element % axes_[i].length * axes_[i].stride;
  return offset + element * axes_.back().stride;
}

void StridedReader::Read(std::span<const std::byte> memory, int64_t first,
                         std::span<std::byte> to) const {
  const auto copy = element_bytes_ == 1   ? CopyElements<uint8_t>
                    : element_bytes_ == 2 ? CopyElements<uint16_t>
                    : element_bytes_ == 4 ? CopyElements<uint32_t>
                                          : CopyElements<uint64_t>;
  std::array<int64_t, kMaxRank> point = {};
  first /= element_bytes_;
  int64_t offset = OffsetOf(first);
  for (size_t i = 0; i < axes_.size(); first /= axes_[i++].length)
    point[i] = first % axes_[i].length;
  std::byte* next = to.data();
  for (int64_t left = std::ssize(to) / element_bytes_; left > 0;) {
    const int64_t count = std::min(axes_[0].length - point[0], left);
    copy(memory.data() + offset, axes_[0].stride, count, swaps_, next);
    next += count * element_bytes_;
    left -= count;
    for (size_t i = 0; i + 1 < axes_.size(); ++i) {
      offset += axes_[i + 1].stride - point[i] * axes_[i].stride;
      point[i] = 0;
      if (++point[i + 1] < axes_[i + 1].length) break;
    }
  }
}

}  // namespace adaptpool::internal
