#include "server/inference/codec/parameters.h"

#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "adaptpool/status_macros.h"
#include "server/inference/codec/elements.h"

namespace adaptpool::server {
namespace {

// One parameter, which can be read as any type.
struct Parameter {
  absl::Status MustBe(const std::string& expected) const {
    return absl::InvalidArgumentError(
        absl::StrCat("the parameter ", name, " is '", text, "', but must be ", expected));
  }

  absl::Status ReadBool(bool& value) const {
    return absl::SimpleAtob(text, &value) ? absl::OkStatus() : MustBe("true or false");
  }

  absl::Status ReadInteger(auto& value) const {
    return absl::SimpleAtoi(text, &value) ? absl::OkStatus() : MustBe("a whole number");
  }

  absl::Status ReadNumber(double& value) const {
    // Read as 1, "ignore": true would leave out the wrong cells.
    if (text == "true" || text == "false" ||
        !ParseElement(text, DType::kFloat64, reinterpret_cast<std::byte*>(&value))) {
      return MustBe("a number, NaN or Infinity");
    }
    // Rounded, a 64-bit integer would stand for another one.
    const bool is_integer = text.find_first_not_of("-0123456789") == std::string::npos;
    if (is_integer && std::abs(value) >= 0x1p53 && text != absl::StrFormat("%.0f", value)) {
      return MustBe("a number that a double holds exactly");
    }
    return absl::OkStatus();
  }

  absl::Status ReadList(int axes, std::vector<int64_t>& list) const {
    std::string entries = absl::AsciiStrToLower(text);
    // What a list or a tuple prints as.
    if ((entries.starts_with('[') && entries.ends_with(']')) ||
        (entries.starts_with('(') && entries.ends_with(')'))) {
      entries = entries.substr(1, entries.size() - 2);
      if (entries.ends_with(',')) entries.pop_back();
    }
    bool readable = true;
    for (std::string_view entry : absl::StrSplit(entries, ',')) {
      entry = absl::StripAsciiWhitespace(entry);
      int64_t& number = list.emplace_back(kKeepSize);
      readable &= (name == "output_size" && (entry == "none" || entry == "null")) ||
                  absl::SimpleAtoi(entry, &number);
    }
    if (list.size() == 1) list.resize(axes, int64_t{list.front()});
    if (readable && std::ssize(list) == axes) return absl::OkStatus();
    return MustBe(axes == 1 ? "one whole number, since the model pools one axis"
                            : absl::StrCat("one whole number, or ", axes, " with commas between"));
  }

  absl::Status ReadDType(DType& dtype) const {
    const std::optional<DType> known = ParseDType(absl::AsciiStrToLower(text));
    if (!known) return MustBe("int64 or int32");
    dtype = *known;
    return absl::OkStatus();
  }

  const std::string& name;
  const std::string& text;
};

absl::Status ReadOption(const Parameter& parameter, int axes, RequestOptions& options) {
  const std::string& name = parameter.name;
  Spec& spec = options.spec;
  if (name == "output_size") return parameter.ReadList(axes, spec.output_size);
  if (name == "kernel") return parameter.ReadList(axes, spec.kernel);
  if (name == "stride") return parameter.ReadList(axes, spec.stride);
  if (name == "padding") return parameter.ReadList(axes, spec.padding);
  if (name == "dilation") return parameter.ReadList(axes, spec.dilation);
  if (name == "ceil_mode") return parameter.ReadBool(spec.ceil_mode);
  if (name == "count_padding") return parameter.ReadBool(spec.count_padding.emplace());
  if (name == "axis") return parameter.ReadInteger(spec.axis.emplace());
  if (name == "index_dtype") return parameter.ReadDType(spec.index_dtype);
  if (name == "spatial_scale") return parameter.ReadNumber(spec.spatial_scale);
  if (name == "ignore") return parameter.ReadNumber(spec.ignore.emplace());
  if (name == "timeout") {
    uint64_t microseconds = 0;
    ADAPTPOOL_RETURN_IF_ERROR(parameter.ReadInteger(microseconds));
    // As in Triton, 0 is none. So is one of years, which a clock could not add.
    if (microseconds > 0 && microseconds < uint64_t{1} << 47) options.timeout.emplace(microseconds);
    return absl::OkStatus();
  }
  // The last four are what Triton's clients may add.
  if (name == "channels_last" || name.starts_with("binary_data") || name.starts_with("triton_") ||
      name.starts_with("sequence_") || name == "priority") {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no parameter '", name,
      "'; the parameters are output_size, kernel, stride, padding, dilation, ceil_mode, "
      "count_padding, axis, channels_last, ignore, spatial_scale, index_dtype and timeout. mask, "
      "lengths and regions are inputs, and indices is an output"));
}

}  // namespace

absl::StatusOr<RequestOptions> ReadOptions(const Model& model, const Parameters& parameters) {
  RequestOptions options = {.spec = {.reduction = model.reduction}};
  for (const auto& [name, text] : parameters) {
    ADAPTPOOL_RETURN_IF_ERROR(ReadOption({name, text}, model.axes, options));
  }
  if (const char* needed = model.adaptive ? "output_size" : "kernel";
      !parameters.contains(needed)) {
    return absl::InvalidArgumentError(absl::StrCat(model.name, " needs the parameter ", needed));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(const bool channels_last,
                             ReadFlag(parameters, "channels_last", false));
  if (channels_last) {
    if (options.spec.axis) {
      return absl::InvalidArgumentError("axis and channels_last both pick axes; give one");
    }
    options.spec.axis = -(model.axes + 1);
  }
  return options;
}

absl::Status CheckTensorParameters(const std::string& tensor, const Parameters& parameters) {
  for (const auto& [name, text] : parameters) {
    if (name == "binary_data" || name == "binary_data_size") continue;
    return absl::InvalidArgumentError(absl::StrCat(tensor, " has the parameter '", name,
                                                   "', which this server does not support"));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ReadFlag(const Parameters& parameters, const std::string& name,
                              bool otherwise) {
  if (const auto found = parameters.find(name); found != parameters.end()) {
    ADAPTPOOL_RETURN_IF_ERROR((Parameter{name, found->second}.ReadBool(otherwise)));
  }
  return otherwise;
}

}  // namespace adaptpool::server
