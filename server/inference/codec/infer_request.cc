#include "server/inference/codec/infer_request.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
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

absl::Status AddToSpec(const InferInput& input, Spec& spec) {
  ADAPTPOOL_ASSIGN_OR_RETURN(Mask whole, InOnePiece(input));
  if (input.name == "mask") {
    spec.mask = std::move(whole);
  } else if (input.elements() > wire::kMaxListEntries) {
    return absl::ResourceExhaustedError(absl::StrCat(input.name, " has ", input.elements(),
                                                     " entries, but the limit is ",
                                                     wire::kMaxListEntries, "; split the job"));
  } else if (input.name == "lengths") {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.lengths, LengthsFromTensor(whole.tensor));
  } else {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.regions, RegionsFromTensor(whole.tensor));
  }
  return absl::OkStatus();
}

int64_t JsonBytes(std::span<const Plan> plans) {
  const Plan& plan = plans.front();
  const int64_t per_cell = (kMaxElementChars + 1) * (plan.indices() ? 2 : 1);
  const int64_t cells = *ByteSize(plan.output()) / SizeOf(plan.output().dtype);
  return cells > INT64_MAX / per_cell ? INT64_MAX : cells * per_cell;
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
                                 absl::StrCat(element, "'", value, "', which is ", fault));
}

absl::StatusOr<InferInput*> InferRequest::AddInput(const std::string& name,
                                                   const std::string& datatype,
                                                   std::vector<int64_t> shape) {
  if (name != "input" && name != "mask" && name != "lengths" && name != "regions") {
    return absl::InvalidArgumentError(absl::StrCat(
        "there is no input '", name, "'; the inputs are input, mask, lengths and regions"));
  }
  if (inputs.contains(name)) return absl::InvalidArgumentError(name + " is given twice");
  const std::optional<DType> dtype = ParseDatatype(datatype);
  if (!dtype) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the datatype of ", name, " is '", datatype,
        "', but must be FP16, BF16, FP32, FP64, INT8 to INT64, UINT8 to UINT64, or BOOL"));
  }
  TensorInfo info = {*dtype, std::move(shape)};
  ADAPTPOOL_RETURN_IF_ERROR(ByteSize(info, name.c_str()).status());
  return &(inputs[name] = {.name = name, .info = std::move(info)});
}

absl::Status InferRequest::AddOutput(const std::string& name, bool binary) {
  if (name != "output" && (name != "indices" || !model.has_indices())) {
    return absl::InvalidArgumentError(absl::StrCat(
        model.name, " has no output '", name, "'; it has output, and max and min have indices"));
  }
  if (std::ranges::count(outputs, name, &RequestedOutput::name) > 0) {
    return absl::InvalidArgumentError(name + " is asked for twice");
  }
  outputs.push_back({name, binary});
  return absl::OkStatus();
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
  spec.return_indices = std::ranges::any_of(request.outputs, &RequestedOutput::is_indices);
  for (const auto& [name, input] : request.inputs) {
    ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size(), name.c_str()));
    if (name != "input") ADAPTPOOL_RETURN_IF_ERROR(AddToSpec(input, spec));
  }
  const InferInput& input = request.inputs.at("input");
  const bool all_binary = std::ranges::all_of(request.outputs, &RequestedOutput::binary);
  const absl::Status status =
      job.Add(input.info, {&spec, 1}, input.data.spans(), all_binary ? nullptr : JsonBytes);
  return {status.code(), absl::StrReplaceAll(status.message(), {{"specs[0].", ""}})};
}

TensorView OutputOf(const Job& job, const RequestedOutput& output) {
  const Plan& plan = job.plans(0).front();
  const auto& [values, indices] = job.outputs(0).front();
  return output.is_indices() ? TensorView{*plan.indices(), indices}
                             : TensorView{plan.output(), values};
}

}  // namespace adaptpool::server
