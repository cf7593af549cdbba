// NumPy's arrays and PyTorch's tensors, with no call into Python. The caller holds the GIL.

#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_ARRAYS_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_ARRAYS_H_

#include <nanobind/nanobind.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "adaptpool/tensor.h"

namespace adaptpool::python {

// Where the elements of a NumPy array or a CPU tensor lie. It is good while that is unchanged.
struct ArrayView {
  // Fails, with no error set, for any other object, a subclass, or a dtype that the engine lacks.
  bool Read(nanobind::handle source);
  // The same, but it raises.
  static ArrayView Of(nanobind::handle source);

  std::span<const int64_t> shape() const { return {lengths.data(), rank}; }
  std::span<const int64_t> strides() const { return {steps.data(), rank}; }
  // Whether each element lies where it would with these. An axis of length 1 may have any stride.
  bool LiesAs(std::span<const int64_t> other_shape, std::span<const int64_t> other_strides) const;
  bool IsRowMajor() const;
  // Of a dense array.
  std::span<std::byte> bytes() const;

  std::byte* data;
  DType dtype;  // Bool is uint8.
  bool big_endian;
  bool is_tensor;
  size_t rank;
  std::array<int64_t, kMaxRank> lengths;
  std::array<int64_t, kMaxRank> steps;  // In bytes.
};

// What the module knows of PyTorch, which it never imports. _local/tensors.py tells it.
struct PyTorch {
  // Null until then.
  static const PyTorch* Get();
  static void Meet(nanobind::handle tensors);

  // Whether PyTorch is following this thread's operations, and would lose sight of a tensor here.
  bool IsWatching() const;

  nanobind::object tensors;  // That module.
  nanobind::object tensor_type;
  nanobind::tuple watchers;
  nanobind::object forward_ad;
  nanobind::object is_neg;
  nanobind::object is_grad_enabled;
  nanobind::object get_num_threads;
  // Names that are looked up for each call.
  nanobind::object current_level;
  nanobind::object requires_grad;
  // From DLPack's table of C functions. Null for a PyTorch that has none.
  int (*view_tensor)(void*, void*) = nullptr;
};

bool IsTrue(nanobind::handle object);
DType DTypeNamed(std::string_view name);

void ImportNumPy();
// It is uninitialized, and dense in some order. Bfloat16 is held as int16.
nanobind::object NewArray(const TensorInfo& info, std::span<const int64_t> strides);

// From this size on a result lies in the engine's memory. That is aligned and reused, where fresh
// pages would take longer to touch than the engine takes to fill them.
inline constexpr int64_t kReusedBytes = 1 << 20;

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_ARRAYS_H_
