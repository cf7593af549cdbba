#include "server/inference/codec/infer_request.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"
#include "proto/codec/limits.h"
#include "proto/codec/status.h"
#include "server/inference/codec/elements.h"

namespace adaptpool::server {
namespace {

// The engine needs all but the input itself in one piece.
absl::StatusOr<Mask> InOnePiece(const InferInput& input) {
  if (input.data.contiguous()) return Mask{{input.info, input.data.front()}};
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer bytes, Buffer::Allocate(std::ssize(input.data)));
  input.data.CopyTo(bytes.data());
  const auto owner = std::make_shared<const Buffer>(std::move(bytes));
  return Mask{{input.info, owner->span()}, owner};
}

// The inputs that give a spec's fields. A field with a tensor for each of several axes has the
// inputs NAME_0, NAME_1 and so on, which the map holds in that order.
std::map<std::string, const SpecField*> SpecInputs(const Model& model) {
  std::map<std::string, const SpecField*> inputs;
  for (const SpecField& field : SpecFields()) {
    if (field.is_tensor_per_axis() && model.axes > 1) {
      for (int i = 0; i < model.axes; ++i) inputs[absl::StrCat(field.name, "_", i)] = &field;
    } else if (field.is_tensor()) {
      inputs[field.name] = &field;
    }
  }
  return inputs;
}

absl::Status AddToSpec(const InferInput& input, const SpecField& field, Spec& spec) {
  if (field.is_list() && input.elements() > wire::kMaxListEntries) {
    return absl::ResourceExhaustedError(absl::StrCat(input.name, " has ", input.elements(),
                                                     " entries, but the limit is ",
                                                     wire::kMaxListEntries, "; split the job"));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(const Mask whole, InOnePiece(input));
  return field.Load(whole, spec);
}

absl::Status CheckWindowsSuit(const Model& model, const Spec& spec) {
  if (spec.spans.empty() && (model.adaptive ? spec.output_size : spec.kernel).empty()) {
    return absl::InvalidArgumentError(absl::StrCat(model.name, " needs the parameter ",
                                                   model.adaptive ? "output_size" : "kernel",
                                                   ", or else spans or offsets"));
  }
  if (CountPooledAxes(spec) == model.axes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(model.name, " needs spans for each of its ",
                                                 model.axes, " axes, but has ", spec.spans.size()));
}

int64_t JsonBytes(std::span<const Plan> plans) {
  const std::vector<PlannedTensor> tensors = TensorsOf(plans.front());
  const int64_t per_window = (kMaxElementChars + 1) * std::ssize(tensors);
  const int64_t windows = tensors.front().elements();
  return windows > INT64_MAX / per_window ? INT64_MAX : windows * per_window;
}

absl::Status CheckAsDeclared(const InferInput& input, const TensorInfo& found) {
  const auto agree = [](int64_t said, int64_t length) { return said == -1 || said == length; };
  if ((!input.has_dtype || input.info.dtype == found.dtype) &&
      (input.info.shape.empty() || std::ranges::equal(input.info.shape, found.shape, agree))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("it is ", DatatypeName(found.dtype), " ", FormatShape(found.shape),
                   ", which is not the datatype and shape that the request gives for input"));
}

// A request has one spec, whose fields are its parameters.
absl::Status InTermsOfParameters(const absl::Status& status) {
  return {status.code(), absl::StrReplaceAll(status.message(), {{"specs[0].", ""}})};
}

}  // namespace

int64_t InferInput::elements() const { return *ByteSize(info) / SizeOf(info.dtype); }

absl::Status InferInput::MakeRoom(int64_t count) {
  if (count != elements()) {
    return absl::InvalidArgumentError(absl::StrCat(name, " has ", count,
                                                   " elements, but its shape ",
                                                   FormatShape(info.shape), " needs ", elements()));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(converted, Buffer::Allocate(count * SizeOf(info.dtype)));
  data = wire::Fragments(converted.span());
  return absl::OkStatus();
}

absl::Status InferInput::CannotHoldError(int64_t index, const std::string& value) const {
  const std::string element = absl::StrCat("element ", index, " of ", name, " is ");
  const std::string fault =
      absl::StrCat("not a number that ", DatatypeName(info.dtype), " can hold");
  return wire::WithMessageToSend(absl::InvalidArgumentError(element + fault),
                                 absl::StrCat(element, "'", value, "', which is ", fault,
                                              value == "null" ? R"(; write NaN as "NaN")" : ""));
}

absl::StatusOr<InferInput*> InferRequest::AddInput(const std::string& name,
                                                   const std::string& datatype,
                                                   std::vector<int64_t> shape,
                                                   const Parameters& parameters) {
  if (name != "input" && !SpecInputs(model).contains(name)) {
    std::string message = absl::StrCat("there is no input '", name, "'; the inputs are input");
    for (const auto& [known, field] : SpecInputs(model)) absl::StrAppend(&message, ", ", known);
    return absl::InvalidArgumentError(message);
  }
  if (inputs.contains(name)) return absl::InvalidArgumentError(name + " is given twice");
  ADAPTPOOL_ASSIGN_OR_RETURN(std::optional<File> file, ReadInputParameters(name, parameters));
  const std::optional<DType> dtype = ParseDatatype(datatype);
  if (!dtype && !(file && datatype.empty())) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the datatype of ", name, " is '", datatype,
        "', but must be FP16, BF16, FP32, FP64, INT8 to INT64, UINT8 to UINT64, or BOOL"));
  }
  TensorInfo info = {dtype.value_or(DType::kFloat32), std::move(shape)};
  if (!file) ADAPTPOOL_RETURN_IF_ERROR(ByteSize(info, name.c_str()).status());
  return &(inputs[name] = {.name = name,
                           .info = std::move(info),
                           .file = std::move(file),
                           .has_dtype = dtype.has_value()});
}

absl::Status InferRequest::AddOutput(const std::string& name, bool binary) {
  const std::vector<std::string> names = model.OutputNames();
  if (std::ranges::count(names, name) == 0) {
    return absl::InvalidArgumentError(absl::StrCat(model.name, " has no output '", name,
                                                   "'; it has ", absl::StrJoin(names, ", ")));
  }
  if (std::ranges::count(outputs, name, &RequestedOutput::name) > 0) {
    return absl::InvalidArgumentError(name + " is asked for twice");
  }
  outputs.push_back({name, binary});
  return absl::OkStatus();
}

void InferRequest::CompleteOutputs(bool binary) {
  if (outputs.empty()) outputs.push_back({"output", binary});
  for (const ResultField& field : kResultFields) {
    if (field.request == nullptr) continue;
    if (std::ranges::count(outputs, field.name, &RequestedOutput::name) > 0) {
      options.spec.*field.request = true;
    } else if (options.spec.*field.request) {
      outputs.push_back({field.name, binary});
    }
  }
}

int64_t InferRequest::converted_bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, input] : inputs) bytes += std::ssize(input.converted);
  return bytes;
}

absl::Status AddToJob(const InferRequest& request, Job& job) {
  if (!request.inputs.contains("input")) {
    return absl::InvalidArgumentError("the request has no tensor named input");
  }
  Spec spec = request.options.spec;
  bool has_offsets = false;
  for (const auto& [name, input] : request.inputs) {
    if (input.file) continue;
    ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size(), name.c_str()));
    if (name == "input") continue;
    const SpecField& field = *SpecInputs(request.model).at(name);
    if (has_offsets && field.is_tensor_per_axis() && !field.holds_offsets) {
      return absl::InvalidArgumentError("offsets and spans are both given; use one for all axes");
    }
    has_offsets |= field.holds_offsets;
    ADAPTPOOL_RETURN_IF_ERROR(AddToSpec(input, field, spec));
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckWindowsSuit(request.model, spec));
  if (request.options.channels_last) ADAPTPOOL_RETURN_IF_ERROR(SetChannelsLast(spec));
  if (has_offsets && !spec.axis) spec.axis = 0;
  const InferInput& input = request.inputs.at("input");
  const auto check = [&input, has_offsets](const TensorInfo& found, const Spec& its_spec) {
    if (input.file) ADAPTPOOL_RETURN_IF_ERROR(CheckAsDeclared(input, found));
    return has_offsets ? CheckOffsetsFit(found, its_spec) : absl::OkStatus();
  };
  const bool all_binary = std::ranges::all_of(request.outputs, &RequestedOutput::binary);
  const Job::CopiedBytes copied_bytes = all_binary ? nullptr : JsonBytes;
  if (input.file) {
    job.AddFile({*input.file, {std::move(spec)}, copied_bytes, check});
    return absl::OkStatus();
  }
  ADAPTPOOL_RETURN_IF_ERROR(check(input.info, spec));
  return InTermsOfParameters(job.Add(input.info, {&spec, 1}, input.data.spans(), copied_bytes));
}

absl::Status InputStatus(const Job& job) { return InTermsOfParameters(job.status(0)); }

TensorView OutputOf(const Job& job, const RequestedOutput& output) {
  const std::vector<PlannedTensor> tensors = TensorsOf(job.plans(0).front());
  const auto& [field, info] = *std::ranges::find(
      tensors, output.name, [](const PlannedTensor& tensor) { return tensor.field.name; });
  return {*info, job.outputs(0).front().*field.buffer};
}

}  // namespace adaptpool::server
