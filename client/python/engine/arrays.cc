#include "arrays.h"

#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "adaptpool/buffer.h"
#include "errors.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

// Never destroyed, since Python may be gone by then.
const PyTorch* pytorch = nullptr;

// `kind` is NumPy's letter.
std::optional<DType> DTypeOfKind(char kind, int64_t size) {
  for (const DType dtype : kAllDTypes) {
    const char own = IsFloat(dtype) ? 'f' : IsUnsigned(dtype) ? 'u' : 'i';
    if (own == (kind == 'b' ? 'u' : kind) && SizeOf(dtype) == size) return dtype;
  }
  return std::nullopt;
}

bool ReadArray(PyArrayObject* array, ArrayView& view) {
  const std::optional<DType> dtype =
      DTypeOfKind(PyArray_DESCR(array)->kind, PyArray_ITEMSIZE(array));
  if (!dtype || PyArray_NDIM(array) > kMaxRank) return false;
  view.data = static_cast<std::byte*>(PyArray_DATA(array));
  view.dtype = *dtype;
  view.big_endian = PyArray_ISBYTESWAPPED(array);
  view.rank = PyArray_NDIM(array);
  std::copy_n(PyArray_DIMS(array), view.rank, view.lengths.begin());
  std::copy_n(PyArray_STRIDES(array), view.rank, view.steps.begin());
  return true;
}

bool ReadTensor(const nb::dlpack::dltensor& tensor, ArrayView& view) {
  constexpr std::string_view kKinds = "iuf?B?b";  // By DLPack's code.
  const char kind = tensor.dtype.code < kKinds.size() ? kKinds[tensor.dtype.code] : '?';
  const std::optional<DType> dtype =
      kind == 'B' ? DType::kBFloat16 : DTypeOfKind(kind, tensor.dtype.bits / 8);
  if (!dtype || tensor.ndim > kMaxRank || tensor.device.device_type != nb::device::cpu::value)
    return false;
  view.data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  view.dtype = *dtype;
  view.big_endian = false;
  view.rank = tensor.ndim;
  for (size_t axis = 0; axis < view.rank; ++axis) {
    view.lengths[axis] = tensor.shape[axis];
    view.steps[axis] = tensor.strides[axis] * SizeOf(*dtype);
  }
  // Some kinds of tensor have no memory.
  return tensor.data != nullptr || std::ranges::count(view.shape(), 0) > 0;
}

}  // namespace

bool ArrayView::Read(nb::handle source) {
  is_tensor = false;
  if (PyArray_CheckExact(source.ptr()))
    return ReadArray(reinterpret_cast<PyArrayObject*>(source.ptr()), *this);
  if (pytorch == nullptr || !source.type().is(pytorch->tensor_type)) return false;
  is_tensor = true;
  nb::dlpack::dltensor tensor;
  if (pytorch->view_tensor != nullptr) {
    if (pytorch->view_tensor(source.ptr(), &tensor) == 0) return ReadTensor(tensor, *this);
    PyErr_Clear();
    return false;
  }
  nb::ndarray<nb::ro> held;
  try {
    if (!nb::try_cast(source.attr("detach")(), held, /*convert=*/false)) return false;
  } catch (const nb::python_error&) {
    return false;  // A batched gradient cannot be detached.
  }
  tensor = {const_cast<void*>(held.data()),         {held.device_type()},
            static_cast<int32_t>(held.ndim()),      held.dtype(),
            const_cast<int64_t*>(held.shape_ptr()), const_cast<int64_t*>(held.stride_ptr())};
  return ReadTensor(tensor, *this);
}

ArrayView ArrayView::Of(nb::handle source) {
  ArrayView view;
  if (!view.Read(source)) throw nb::value_error("the engine cannot read this kind of array");
  return view;
}

bool ArrayView::LiesAs(std::span<const int64_t> other_shape,
                       std::span<const int64_t> other_strides) const {
  if (!std::ranges::equal(shape(), other_shape)) return false;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (lengths[axis] > 1 && steps[axis] != other_strides[axis])
      return std::ranges::count(shape(), 0) > 0;
  }
  return true;
}

bool ArrayView::IsRowMajor() const {
  int64_t step = SizeOf(dtype);
  for (size_t axis = rank; axis-- > 0; step *= lengths[axis]) {
    if (lengths[axis] > 1 && steps[axis] != step) return false;
  }
  return true;
}

std::span<std::byte> ArrayView::bytes() const {
  size_t size = SizeOf(dtype);
  for (const int64_t length : shape()) size *= length;
  return {data, size};
}

const PyTorch* PyTorch::Get() { return pytorch; }

void PyTorch::Meet(nb::handle tensors) {
  const nb::object torch = tensors.attr("torch");
  auto met = std::make_unique<PyTorch>(
      PyTorch{.tensors = nb::borrow(tensors),
              .tensor_type = torch.attr("Tensor"),
              .watchers = nb::tuple(tensors.attr("WATCHERS")),
              .forward_ad = torch.attr("autograd").attr("forward_ad"),
              .is_neg = torch.attr("Tensor").attr("is_neg"),
              .is_grad_enabled = torch.attr("is_grad_enabled"),
              .get_num_threads = torch.attr("get_num_threads"),
              .current_level = nb::steal(PyUnicode_InternFromString("_current_level")),
              .requires_grad = nb::steal(PyUnicode_InternFromString("requires_grad"))});
  // The start of DLPack's DLPackExchangeAPI, whose layout holds for all of its version 1.
  struct ExchangeApi {
    uint32_t major;
    uint32_t minor;
    const void* unused[4];
    int (*view_tensor)(void*, void*);
  };
  const nb::object capsule = nb::getattr(met->tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    const auto* api =
        static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api->major == 1) met->view_tensor = api->view_tensor;
  }
  pytorch = met.release();
}

bool PyTorch::IsWatching() const {
  return nb::cast<int>(forward_ad.attr(current_level)) >= 0 ||
         std::any_of(watchers.begin(), watchers.end(),
                     [](nb::handle watches) { return IsTrue(watches()); });
}

bool IsTrue(nb::handle object) { return static_cast<bool>(nb::bool_(object)); }

DType DTypeNamed(std::string_view name) {
  if (const std::optional<DType> dtype = ParseDType(name)) return *dtype;
  throw nb::value_error("unknown dtype");
}

void ImportNumPy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::object NewArray(const TensorInfo& info, std::span<const int64_t> strides) {
  // In the order of DType.
  constexpr int kTypes[] = {NPY_FLOAT32, NPY_FLOAT64, NPY_FLOAT16, NPY_INT16,
                            NPY_INT8,    NPY_INT16,   NPY_INT32,   NPY_INT64,
                            NPY_UINT8,   NPY_UINT16,  NPY_UINT32,  NPY_UINT64};
  nb::object owner;
  void* data = nullptr;
  if (const int64_t size = ValueOrRaise(ByteSize(info)); size >= kReusedBytes) {
    auto buffer = std::make_unique<Buffer>(ValueOrRaise(Buffer::Allocate(size)));
    owner =
        nb::capsule(buffer.get(), [](void* held) noexcept { delete static_cast<Buffer*>(held); });
    data = buffer.release()->data();
  }
  nb::object array =
      nb::steal(PyArray_New(&PyArray_Type, static_cast<int>(info.shape.size()), info.shape.data(),
                            kTypes[static_cast<int>(info.dtype)], strides.data(), data, 0,
                            data != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array.is_valid() ||
      (data != nullptr && PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                                owner.release().ptr()) < 0)) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace adaptpool::python
