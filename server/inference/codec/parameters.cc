#include "server/inference/codec/parameters.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::server {
namespace {

absl::Status ParameterError(const std::string& name, const std::string& text,
                            const char* expected) {
  return absl::InvalidArgumentError(
      absl::StrCat("the parameter ", name, " is '", text, "', but must be ", expected));
}

absl::Status UnknownParameterError(const std::string& name) {
  std::string parameters;
  std::string inputs;
  for (const SpecField& field : SpecFields()) {
    if (IsParameter(field)) absl::StrAppend(&parameters, field.name, ", ");
    if (field.is_tensor()) absl::StrAppend(&inputs, ", ", field.name);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("there is no parameter '", name, "'; the parameters are ", parameters,
                   "channels_last and timeout. These are inputs: input", inputs));
}

absl::Status ReadOption(const std::string& name, const std::string& text, int axes,
                        RequestOptions& options) {
  if (const SpecField* field = FindSpecField(name); field != nullptr && IsParameter(*field)) {
    return field->Parse("the parameter " + name, text, axes, options.spec);
  }
  if (name == "timeout") {
    uint64_t microseconds = 0;
    if (!absl::SimpleAtoi(text, &microseconds)) return ParameterError(name, text, "a whole number");
    // As in Triton, 0 is none. So is one of years, which a clock could not add.
    if (microseconds > 0 && microseconds < uint64_t{1} << 47) options.timeout.emplace(microseconds);
    return absl::OkStatus();
  }
  // The last four are what Triton's clients may add.
  if (name == "channels_last" || name.starts_with("binary_data") || name.starts_with("triton_") ||
      name.starts_with("sequence_") || name == "priority") {
    return absl::OkStatus();
  }
  return UnknownParameterError(name);
}

}  // namespace

absl::StatusOr<RequestOptions> ReadOptions(const Model& model, const Parameters& parameters) {
  RequestOptions options = {.spec = {.reduction = model.reduction}};
  for (const auto& [name, text] : parameters) {
    ADAPTPOOL_RETURN_IF_ERROR(ReadOption(name, text, model.axes, options));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(options.channels_last, ReadFlag(parameters, "channels_last", false));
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

absl::StatusOr<std::optional<File>> ReadInputParameters(const std::string& input,
                                                        Parameters parameters) {
  const auto name = parameters.extract("file");
  const auto member = parameters.extract("member");
  ADAPTPOOL_RETURN_IF_ERROR(CheckTensorParameters(input, parameters));
  if (!name && !member) return std::nullopt;
  if (input != "input") {
    return absl::InvalidArgumentError(input + " names a file, but only input may; send its data");
  }
  if (!name) return absl::InvalidArgumentError("input has the parameter member, but no file");
  return File{name.mapped(), member ? member.mapped() : ""};
}

absl::StatusOr<bool> ReadFlag(const Parameters& parameters, const std::string& name,
                              bool otherwise) {
  const auto found = parameters.find(name);
  if (found == parameters.end() || absl::SimpleAtob(found->second, &otherwise)) return otherwise;
  return ParameterError(name, found->second, "true or false");
}

}  // namespace adaptpool::server
