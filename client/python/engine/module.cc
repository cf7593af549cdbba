// The bindings, whose only caller is _local/.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "adaptpool/explain.h"
#include "adaptpool/plan.h"
#include "buffer_stream.h"
#include "errors.h"
#include "specs.h"
#include "threads.h"
#include "torch_calls.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

nb::list DescribeOutputs(const Plan& plan) {
  nb::list outputs;
  const auto add = [&](const TensorInfo& info) {
    outputs.append(nb::make_tuple(DTypeName(info.dtype), info.shape));
  };
  add(plan.output());
  if (const std::optional<TensorInfo>& indices = plan.indices()) add(*indices);
  if (const std::optional<TensorInfo>& counts = plan.counts()) add(*counts);
  return outputs;
}

nb::ndarray<nb::numpy, uint8_t> AllocateBytes(int64_t size) {
  auto buffer = std::make_unique<Buffer>(ValueOrRaise(Buffer::Allocate(size)));
  const nb::capsule owner(buffer.get(),
                          [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  return {buffer.release()->data(), {static_cast<size_t>(size)}, owner};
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

  nb::enum_<Reduction>(module, "Reduction")
      .value("max", Reduction::kMax)
      .value("min", Reduction::kMin)
      .value("avg", Reduction::kAvg)
      .value("sum", Reduction::kSum);
  nb::class_<Plan>(module, "Plan")
      .def_prop_ro("outputs", &DescribeOutputs)
      .def_prop_ro("first_axis", &Plan::first_axis)
      .def_prop_ro("pooled_axes", &Plan::pooled_axes);
  nb::class_<BufferStream>(module, "Stream")
      .def(nb::init<const std::vector<Plan>&, const nb::list&, std::optional<double>>(),
           nb::arg("plans"), nb::arg("outputs"), nb::arg("timeout").none())
      .def("append", &BufferStream::Append)
      .def("finish", &BufferStream::Finish);
  module.def("create_plans", &PlanSpecs);
  module.def("explain", &ExplainAxes);
  module.def("allocate", &AllocateBytes);
  BindTorchCalls(module);
  module.def("set_num_threads", &SetThreadCount);
  module.def("get_num_threads", [] { return SharedExecutor()->concurrency(); });
}

}  // namespace
}  // namespace adaptpool::python

NB_MODULE(_engine, module) { adaptpool::python::Bind(module); }
