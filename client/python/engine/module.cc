// The bindings, whose callers are _local/ and torch/_native.py.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "adaptpool/explain.h"
#include "arrays.h"
#include "errors.h"
#include "job.h"
#include "job_cache.h"
#include "threads.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

void MakeJob(Job* job, std::string_view dtype, std::vector<int64_t> shape,
             std::vector<int64_t> strides, const nb::list& specs, bool big_endian,
             nb::object result_type, bool masks_at_run, bool gives_tensors,
             bool on_pytorchs_threads) {
  new (job) Job(dtype, std::move(shape), {std::move(strides), big_endian}, specs,
                std::move(result_type), masks_at_run, gives_tensors, on_pytorchs_threads);
}

// Null for None.
const ArrayView* ViewIfGiven(nb::handle array, ArrayView& view) {
  if (array.is_none()) return nullptr;
  view = ArrayView::Of(array);
  return &view;
}

// As the dataclasses of _reports.py.
nb::list ExplainAxes(const std::vector<int64_t>& input_size,
                     const std::vector<int64_t>& output_size) {
  const nb::module_ reports = nb::module_::import_("adaptpool._reports");
  nb::list axes;
  for (const AxisExplanation& axis : ValueOrRaise(Explain(input_size, output_size))) {
    nb::list windows;
    for (const Window& window : axis.windows) {
      windows.append(nb::make_tuple(window.start, window.end));
    }
    nb::object fixed = nb::none();
    if (const std::optional<FixedPool>& pool = axis.fixed) {
      fixed = reports.attr("FixedPool")(pool->kernel, pool->stride, pool->padding);
    }
    nb::object recipe = nb::none();
    if (const std::optional<Recipe>& pool = axis.recipe) {
      recipe =
          reports.attr("Recipe")(pool->kernel, pool->stride, !pool->first_wrong, pool->first_wrong);
    }
    axes.append(reports.attr("AxisExplanation")(axis.input_size, axis.output_size, windows,
                                                axis.truncated, fixed, recipe));
  }
  return axes;
}

void Bind(nb::module_& module) {
  // A daemon thread that is pooling at exit keeps its objects, and that is no leak.
  nb::set_leak_warnings(false);

  ImportNumPy();

  using nb::literals::operator""_a;
  nb::class_<Job>(module, "Job")
      .def("__init__", &MakeJob, "dtype"_a, "shape"_a, "strides"_a, "specs"_a,
           "big_endian"_a = false, "result_type"_a = nb::none(), "masks_at_run"_a = false,
           "gives_tensors"_a = false, "on_pytorchs_threads"_a = false)
      .def(
          "run",
          [](const Job& job, nb::handle input, std::optional<double> timeout, nb::handle mask) {
            ArrayView view;
            return job.Run(ArrayView::Of(input), ViewIfGiven(mask, view), timeout);
          },
          "input"_a, "timeout"_a = nb::none(), "mask"_a = nb::none())
      .def("run_on_pieces", &Job::RunOnPieces, "pieces"_a, "timeout"_a.none())
      .def(
          "backward",
          [](const Job& job, nb::handle output_gradient, nb::handle saved, nb::handle mask) {
            ArrayView view;
            return job.Backward(output_gradient, saved, ViewIfGiven(mask, view));
          },
          "output_gradient"_a, "saved"_a.none(), "mask"_a = nb::none())
      .def_prop_ro("dtypes", &Job::dtypes);
  module.def("recall", &Recall, "prepare"_a, "input"_a.none(), "arguments"_a);
  module.def("kept", &Kept);
  module.def("unpool", &UnpoolTensor);
  module.def("explain", &ExplainAxes);
  module.def("meet_pytorch", &PyTorch::Meet);
  module.def("is_plain", [](nb::handle tensor) {
    ArrayView view;
    return view.Read(tensor) && !IsTrue(PyTorch::Get()->is_neg(tensor)) &&
           !PyTorch::Get()->IsWatching();
  });
  module.def("set_num_threads", &SetThreadCount);
  module.def("get_num_threads", [] { return SharedExecutor()->concurrency(); });
}

}  // namespace
}  // namespace adaptpool::python

NB_MODULE(_engine, module) { adaptpool::python::Bind(module); }
