#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_JOB_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_JOB_H_

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "adaptpool/operator.h"
#include "arrays.h"

namespace adaptpool::python {

// An Operator, and how to make its results as Python objects.
class Job {
 public:
  // For inputs of this dtype, shape and storage. `specs` and `masks_at_run` are those of ReadSpecs.
  // With `result_type`, a run gives a list with one of those for each spec. Without, it gives the
  // one spec's output, or a tuple of its arrays if it has several.
  Job(std::string_view dtype, std::vector<int64_t> shape, Storage storage,
      const nanobind::list& specs, nanobind::object result_type, bool masks_at_run,
      bool gives_tensors, bool on_pytorchs_threads);

  // Raises unless `input` lies as the job expects. A mask must be row-major.
  nanobind::object Run(const ArrayView& input, const ArrayView* mask,
                       std::optional<double> timeout) const;

  // For a job of a dense input, whose bytes come as arrays.
  nanobind::object RunOnPieces(const nanobind::iterable& pieces,
                               std::optional<double> timeout) const;

  // The first two lie as the job's outputs do. `saved` is the indices, the counts or None.
  nanobind::object Backward(nanobind::handle output_gradient, nanobind::handle saved,
                            const ArrayView* mask) const;

  int64_t work() const { return work_; }
  // The dtype of each spec's output.
  std::vector<std::string_view> dtypes() const;

 private:
  // An array that a run gives.
  struct Output {
    // `bytes` are set to the new array's.
    nanobind::object Make(std::span<std::byte>& bytes) const;

    TensorInfo info;
    std::vector<int64_t> strides;
    nanobind::object make_tensor;  // Null for a NumPy array.
    size_t spec = 0;
    size_t field = 0;  // In kResultFields.
  };

  // Makes the results, and has `fill(buffers, options)` write them.
  template <class Fill>
  nanobind::object MakeResults(std::optional<double> timeout, Fill fill) const;
  Output OutputFor(const TensorInfo& info, bool is_tensor) const;
  std::span<const std::byte> BytesLike(const Output& output, nanobind::handle array) const;

  TensorInfo input_;
  Storage storage_;
  Operator operator_;
  int64_t work_;  // At least the input's elements, all of which a gather or a gradient touches.
  std::vector<Output> outputs_;
  mutable std::optional<Output> gradient_;  // Made on first use, under the GIL.
  nanobind::object result_type_;
  bool on_pytorchs_threads_;
};

// Unpools tensors that are row-major, on PyTorch's threads.
nanobind::object UnpoolTensor(nanobind::handle values, nanobind::handle indices, int first_axis,
                              const std::vector<int64_t>& size);

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_JOB_H_
