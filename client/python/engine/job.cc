#include "job.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "adaptpool/gradient.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/stream.h"
#include "errors.h"
#include "gil.h"
#include "specs.h"
#include "threads.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

nb::object TensorMaker(const TensorInfo& info, std::span<const int> order) {
  const int64_t size = ValueOrRaise(ByteSize(info, "result"));
  const nb::object allocate = size < kReusedBytes ? nb::none() : nb::cpp_function([size] {
    return NewArray({DType::kUInt8, {size}}, std::array<int64_t, 1>{1});
  });
  // PyTorch counts strides in elements, as those of bytes are.
  return PyTorch::Get()->tensors.attr("maker")(DTypeName(info.dtype), info.shape,
                                               DenseStrides({DType::kUInt8, info.shape}, order),
                                               allocate);
}

std::span<const std::byte> MaskBytes(const ArrayView* mask) {
  if (mask == nullptr) return {};
  if (!mask->IsRowMajor()) throw nb::value_error("mask is not row-major");
  return mask->bytes();
}

// The same as a dataclass's own constructor gives, which takes several times as long.
nb::object NewResult(nb::handle type) {
  PyObject* const result = PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void SetField(nb::handle result, size_t field, nb::handle array) {
  static PyObject* names[std::size(kResultFields)] = {};
  if (names[field] == nullptr) names[field] = PyUnicode_InternFromString(kResultFields[field].name);
  if (PyObject_GenericSetAttr(result.ptr(), names[field], array.ptr()) < 0)
    throw nb::python_error();
}

}  // namespace

Job::Job(std::string_view dtype, std::vector<int64_t> shape, Storage storage, const nb::list& specs,
         nb::object result_type, bool masks_at_run, bool gives_tensors, bool on_pytorchs_threads)
    : input_{DTypeNamed(dtype), std::move(shape)},
      storage_(std::move(storage)),
      operator_(
          ValueOrRaise(Operator::Create(input_, ReadSpecs(input_, specs, masks_at_run), storage_))),
      work_(std::max(TotalCost(operator_.plans()).work, *ByteSize(input_) / SizeOf(input_.dtype))),
      result_type_(std::move(result_type)),
      on_pytorchs_threads_(on_pytorchs_threads) {
  for (size_t spec = 0; spec < specs.size(); ++spec) {
    for (const PlannedTensor& tensor : TensorsOf(operator_.plans()[spec])) {
      Output& output = outputs_.emplace_back(OutputFor(*tensor.info, gives_tensors));
      output.spec = spec;
      while (kResultFields[output.field].buffer != tensor.field.buffer) ++output.field;
    }
  }
}

Job::Output Job::OutputFor(const TensorInfo& info, bool is_tensor) const {
  const std::span<const int> order = operator_.axis_order();
  return {info, DenseStrides(info, order), is_tensor ? TensorMaker(info, order) : nb::object()};
}

nb::object Job::Output::Make(std::span<std::byte>& bytes) const {
  nb::object array = make_tensor.is_valid() ? make_tensor() : NewArray(info, strides);
  bytes = ArrayView::Of(array).bytes();
  return array;
}

std::vector<std::string_view> Job::dtypes() const {
  std::vector<std::string_view> names;
  for (const Plan& plan : operator_.plans()) names.emplace_back(DTypeName(plan.output().dtype));
  return names;
}

template <class Fill>
nb::object Job::MakeResults(std::optional<double> timeout, Fill fill) const {
  absl::InlinedVector<OutputBuffers, 2> buffers(operator_.plans().size());
  absl::InlinedVector<nb::object, 4> made;
  for (const Output& output : outputs_) {
    nb::object array = output.Make(buffers[output.spec].*kResultFields[output.field].buffer);
    if (!result_type_.is_none()) {
      if (output.field == 0) made.push_back(NewResult(result_type_));
      SetField(made.back(), output.field, array);
    } else {
      made.push_back(std::move(array));
    }
  }
  RunOnThreads(work_, on_pytorchs_threads_, timeout,
               [&](const RunOptions& options) { return fill(buffers, options); });
  if (result_type_.is_none() && made.size() == 1) return std::move(made[0]);
  nb::list all;
  for (const nb::object& one : made) all.append(one);
  return result_type_.is_none() ? nb::object(nb::tuple(all)) : all;
}

nb::object Job::Run(const ArrayView& input, const ArrayView* mask,
                    std::optional<double> timeout) const {
  if (storage_.strides.size() != input.rank || SizeOf(input.dtype) != SizeOf(input_.dtype) ||
      !input.LiesAs(input_.shape, storage_.strides)) {
    throw nb::value_error("input is not what the job was made for");
  }
  const auto entries = MaskBytes(mask);
  return MakeResults(
      timeout, [&](std::span<const OutputBuffers> buffers, const RunOptions& options) {
        return operator_.Run(operator_.InputBytes(input.data), buffers, options, entries);
      });
}

nb::object Job::RunOnPieces(const nb::iterable& pieces, std::optional<double> timeout) const {
  return MakeResults(
      timeout,
      [&](std::span<const OutputBuffers> buffers, const RunOptions& options) -> absl::Status {
        ADAPTPOOL_ASSIGN_OR_RETURN(Stream stream,
                                   Stream::Create(operator_.plans(), buffers, options));
        const nb::gil_scoped_acquire gil;
        for (const nb::handle piece : pieces) {
          const std::span<const std::byte> bytes = ArrayView::Of(piece).bytes();
          ADAPTPOOL_RETURN_IF_ERROR(WithoutGil([&] { return stream.Append(bytes); }));
        }
        return stream.Finish();
      });
}

std::span<const std::byte> Job::BytesLike(const Output& output, nb::handle array) const {
  const ArrayView view = ArrayView::Of(array);
  if (view.dtype != output.info.dtype || !view.LiesAs(output.info.shape, output.strides)) {
    throw nb::value_error(("expected " + std::string(DTypeName(output.info.dtype)) + " " +
                           FormatShape(output.info.shape) +
                           " in the layout of the pool's results, but got " +
                           DTypeName(view.dtype) + " " + FormatShape(view.shape()))
                              .c_str());
  }
  return view.bytes();
}

nb::object Job::Backward(nb::handle output_gradient, nb::handle saved,
                         const ArrayView* mask) const {
  const auto entries = MaskBytes(mask);
  const auto outputs = BytesLike(outputs_[0], output_gradient);
  const auto kept =
      saved.is_none() ? std::span<const std::byte>() : BytesLike(outputs_.back(), saved);
  if (!gradient_) {
    Output made = OutputFor(input_, outputs_[0].make_tensor.is_valid());
    if (!gradient_) gradient_ = std::move(made);  // Making it may have let another thread in.
  }
  std::span<std::byte> inputs;
  nb::object gradient = gradient_->Make(inputs);
  RunOnThreads(work_, on_pytorchs_threads_, std::nullopt, [&](const RunOptions& options) {
    return operator_.Backward(outputs, kept, inputs, options, entries);
  });
  return gradient;
}

nb::object UnpoolTensor(nb::handle values, nb::handle indices, int first_axis,
                        const std::vector<int64_t>& size) {
  const auto view = [](nb::handle tensor) -> TensorView {
    const ArrayView own = ArrayView::Of(tensor);
    if (!own.IsRowMajor()) throw nb::value_error("a tensor is not row-major");
    return {{own.dtype, {own.shape().begin(), own.shape().end()}}, own.bytes()};
  };
  const TensorView from = view(values);
  const TensorView places = view(indices);
  TensorInfo info = from.info;
  for (size_t i = 0; i < size.size(); ++i) info.shape.at(first_axis + i) = size[i];
  const int64_t bytes = ValueOrRaise(ByteSize(info, "result"));
  std::vector<int> order(info.shape.size());
  std::iota(order.begin(), order.end(), 0);
  nb::object result = TensorMaker(info, order)();
  const std::span<std::byte> to = ArrayView::Of(result).bytes();
  RunOnThreads(bytes, /*on_pytorchs=*/true, std::nullopt, [&](const RunOptions& options) {
    return Unpool(from, places, first_axis, size, to, options);
  });
  return result;
}

}  // namespace adaptpool::python
