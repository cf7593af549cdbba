#include "specs.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "buffer_view.h"
#include "errors.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

// Python passes on only the names of the engine's dtypes.
DType DTypeNamed(std::string_view name) {
  if (const std::optional<DType> dtype = ParseDType(name)) return *dtype;
  throw nb::value_error("unknown dtype");
}

// Leaves `field` at its default if the spec does not set it.
template <typename T>
void Read(const nb::dict& fields, const char* name, T& field) {
  if (fields.contains(name)) field = nb::cast<T>(fields[name]);
}

// `array` is an `Array` of _arrays.py. Python objects hold the plans, and so the last reference to
// `owner`, which must be dropped under the GIL.
Mask ViewTensor(nb::handle array) {
  const auto data = std::make_shared<const BufferView>(array.attr("data")(), PyBUF_SIMPLE);
  const nb::object dtype = array.attr("dtype");
  return {.tensor = {{DTypeNamed(nb::cast<std::string_view>(dtype)),
                      nb::cast<std::vector<int64_t>>(array.attr("shape"))},
                     data->bytes()},
          .owner = data};
}

absl::StatusOr<Spec> ReadSpec(const nb::dict& fields) {
  Spec spec;
  spec.reduction = nb::cast<Reduction>(nb::type<Reduction>()[fields["reduction"]]);
  spec.index_dtype = DTypeNamed(nb::cast<std::string_view>(fields["index_dtype"]));
  Read(fields, "output_size", spec.output_size);
  Read(fields, "axis", spec.axis);
  Read(fields, "return_indices", spec.return_indices);
  Read(fields, "kernel", spec.kernel);
  Read(fields, "stride", spec.stride);
  Read(fields, "padding", spec.padding);
  Read(fields, "count_padding", spec.count_padding);
  Read(fields, "ceil_mode", spec.ceil_mode);
  Read(fields, "dilation", spec.dilation);
  Read(fields, "lengths", spec.lengths);
  Read(fields, "spatial_scale", spec.spatial_scale);
  Read(fields, "return_counts", spec.return_counts);
  Read(fields, "min_count", spec.min_count);
  if (fields.contains("ignore")) {
    const nb::object value = fields["ignore"];
    spec.ignore = nb::isinstance<nb::float_>(value) ? nb::cast<double>(value)
                  : value < nb::int_(0) ? static_cast<long double>(nb::cast<int64_t>(value))
                                        : nb::cast<uint64_t>(value);
  }
  for (const nb::handle axis : fields.get("spans", nb::list())) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.spans.emplace_back(), SpansFromTensor(ViewTensor(axis).tensor));
  }
  if (fields.contains("mask")) spec.mask = ViewTensor(fields["mask"]);
  if (fields.contains("regions")) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.regions,
                               RegionsFromTensor(ViewTensor(fields["regions"]).tensor));
  }
  return spec;
}

}  // namespace

std::vector<Plan> PlanSpecs(std::string_view dtype, std::vector<int64_t> shape,
                            const std::vector<nb::dict>& specs) {
  std::vector<Spec> read;
  for (const nb::dict& fields : specs) {
    absl::StatusOr<Spec> spec = ReadSpec(fields);
    if (!spec.ok()) {
      RaiseIfError({spec.status().code(),
                    absl::StrCat("specs[", read.size(), "].", spec.status().message())});
    }
    read.push_back(*std::move(spec));
  }
  return ValueOrRaise(CreatePlans({DTypeNamed(dtype), std::move(shape)}, read));
}

}  // namespace adaptpool::python
