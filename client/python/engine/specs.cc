#include "specs.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>

#include "absl/strings/str_cat.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"
#include "arrays.h"
#include "errors.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

template <typename Type, typename... Types>
constexpr bool kIsOneOf = (std::is_same_v<Type, Types> || ...);

Mask ViewDense(nb::handle array, const ArrayView& view) {
  if (!view.IsRowMajor()) throw nb::value_error("a spec's tensor is not row-major");
  return {.tensor = {{view.dtype, {view.shape().begin(), view.shape().end()}}, view.bytes()},
          .owner = std::make_shared<const nb::object>(nb::borrow(array))};
}

// `array` is an `Array` of _arrays.py.
Mask ViewTensor(nb::handle array) {
  const auto dense = std::make_shared<const nb::object>(array.attr("dense")());
  return {.tensor = {{DTypeNamed(nb::cast<std::string>(array.attr("dtype"))),
                      nb::cast<std::vector<int64_t>>(array.attr("shape"))},
                     ArrayView::Of(*dense).bytes()},
          .owner = dense};
}

absl::Status ReadField(const SpecField& field, nb::handle value, Spec& spec) {
  if (value.is_none()) return absl::OkStatus();
  if (ArrayView view; view.Read(value)) return field.Load(ViewDense(value, view), spec);
  return std::visit(
      [&]<typename Type>(Type Spec::* member) -> absl::Status {
        if constexpr (kIsOneOf<Type, Reduction, DType, std::optional<DType>,
                               std::optional<WindowRule>>) {
          return field.Parse(field.name, nb::cast<std::string_view>(value), 0, spec);
        } else if constexpr (kIsOneOf<Type, std::optional<Mask>, std::optional<Weights>,
                                      std::optional<std::vector<Region>>>) {
          return field.Load(ViewTensor(value), spec);
        } else if constexpr (std::is_same_v<Type, std::vector<std::vector<Window>>>) {
          for (const nb::handle axis : value)
            ADAPTPOOL_RETURN_IF_ERROR(field.Load(ViewTensor(axis), spec));
        } else if constexpr (std::is_same_v<Type, std::optional<long double>>) {
          if (nb::isinstance<nb::float_>(value)) {
            spec.*member = nb::cast<double>(value);
          } else if (value < nb::int_(0)) {
            spec.*member = nb::cast<int64_t>(value);
          } else {
            spec.*member = nb::cast<uint64_t>(value);
          }
        } else {
          spec.*member = nb::cast<Type>(value);
        }
        return absl::OkStatus();
      },
      field.member);
}

}  // namespace

std::vector<Spec> ReadSpecs(const TensorInfo& input, const nb::list& specs, bool masks_at_run) {
  std::vector<Spec> read(specs.size());
  for (size_t i = 0; i < read.size(); ++i) {
    const auto check = [&](const absl::Status& status) {
      if (status.ok()) return;
      RaiseIfError({status.code(), absl::StrCat("specs[", i, "].", status.message())});
    };
    bool has_offsets = false;
    for (const auto [name, value] : nb::cast<nb::dict>(specs[i])) {
      const SpecField* const field = FindSpecField(nb::cast<std::string_view>(name));
      if (field == nullptr) throw nb::value_error("a spec has a field that the engine lacks");
      check(ReadField(*field, value, read[i]));
      has_offsets |= field->holds_offsets && !value.is_none();
    }
    if (has_offsets) check(CheckOffsetsFit(input, read[i]));
    if (std::optional<Mask>& mask = read[i].mask; mask && masks_at_run) {
      mask->tensor.data = {};
      mask->owner = nullptr;
      mask->given_at_run = true;
    }
  }
  return read;
}

}  // namespace adaptpool::python
