#ifndef ADAPTPOOL_TENSOR_H_
#define ADAPTPOOL_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/buffer.h"
#include "adaptpool/dtype.h"

namespace adaptpool {

inline constexpr int kMaxRank = 32;

// Describes a dense, row-major tensor.
struct TensorInfo {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;

  bool operator==(const TensorInfo&) const = default;
};

// A tensor whose bytes belong to someone else. They may have any alignment.
struct TensorView {
  TensorInfo info;
  std::span<const std::byte> data;
};

// A tensor that owns its bytes.
struct Tensor {
  // Leaves the elements uninitialized.
  static absl::StatusOr<Tensor> Allocate(TensorInfo info);

  TensorView view() const { return {info, data.span()}; }

  // The elements as `T`, which must be the dtype's C++ type: uint16_t for the 16-bit floats.
  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }

  TensorInfo info;
  Buffer data;
};

// The tensor's size in bytes. INVALID_ARGUMENT for a negative length, a rank above kMaxRank or a
// size that overflows; the message calls the tensor `field`.
absl::StatusOr<int64_t> ByteSize(const TensorInfo& info, const char* field = "input");

// INVALID_ARGUMENT unless `info` is valid and describes exactly `bytes` bytes.
absl::Status CheckByteSize(const TensorInfo& info, size_t bytes, const char* field = "input");

// The strides in bytes of a dense tensor whose axes lie in `order`, from the outermost on. Without
// one it is row-major.
std::vector<int64_t> DenseStrides(const TensorInfo& info, std::span<const int> order = {});

// A shape as messages print it: "[1,64,8,9]".
std::string FormatShape(std::span<const int64_t> shape);

}  // namespace adaptpool

#endif  // ADAPTPOOL_TENSOR_H_
