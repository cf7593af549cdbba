#include "server/inference/codec/protobuf_messages.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "adaptpool/status_macros.h"
#include "inference/inference.pb.h"
#include "proto/codec/parser.h"
#include "proto/codec/types.h"
#include "proto/wire/writer.h"
#include "server/inference/codec/elements.h"

namespace adaptpool::server {
namespace {

using InputMessage = inference::ModelInferRequest::InferInputTensor;

std::string TextOf(const inference::InferParameter& value) {
  using Value = inference::InferParameter;
  switch (value.parameter_choice_case()) {
    case Value::kBoolParam:
      return value.bool_param() ? "true" : "false";
    case Value::kInt64Param:
      return absl::StrCat(value.int64_param());
    case Value::kUint64Param:
      return absl::StrCat(value.uint64_param());
    case Value::kDoubleParam:
      return absl::StrFormat("%.17g", value.double_param());
    default:
      return value.string_param();
  }
}

Parameters ParametersOfMessage(const auto& message) {
  Parameters parameters;
  for (const auto& entry : message.parameters()) parameters[entry.first] = TextOf(entry.second);
  return parameters;
}

int64_t EntriesOf(const inference::InferTensorContents& contents) {
  return contents.bool_contents_size() + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

absl::Status WrongContentsError(const InputMessage& message, const char* right) {
  return absl::InvalidArgumentError(absl::StrCat(message.name(), " is ", message.datatype(),
                                                 ", so its elements belong in ", right));
}

absl::Status ConvertContents(const InputMessage& message, InferInput& input) {
  const inference::InferTensorContents& contents = message.contents();
  const DType dtype = input.info.dtype;
  const size_t width = SizeOf(dtype);
  const auto convert = [&](const auto& list, const char* field) -> absl::Status {
    if (list.size() != EntriesOf(contents)) return WrongContentsError(message, field);
    ADAPTPOOL_RETURN_IF_ERROR(input.MakeRoom(list.size()));
    for (int i = 0; const auto value : list) {
      std::byte* element = input.converted.data() + i * width;
      if (sizeof value == width) {
        std::memcpy(element, &value, sizeof value);
      } else if (!StoreFromDouble(dtype, static_cast<double>(value), element)) {
        return input.CannotHoldError(i, std::to_string(value));
      }
      ++i;
    }
    return absl::OkStatus();
  };
  if (message.datatype() == "BOOL") return convert(contents.bool_contents(), "bool_contents");
  if (dtype == DType::kFloat32) return convert(contents.fp32_contents(), "fp32_contents");
  if (dtype == DType::kFloat64) return convert(contents.fp64_contents(), "fp64_contents");
  if (dtype == DType::kInt64) return convert(contents.int64_contents(), "int64_contents");
  if (dtype == DType::kUInt64) return convert(contents.uint64_contents(), "uint64_contents");
  if (IsFloat(dtype)) return WrongContentsError(message, "raw_input_contents");
  if (IsUnsigned(dtype)) return convert(contents.uint_contents(), "uint_contents");
  return convert(contents.int_contents(), "int_contents");
}

absl::Status ReadProtobufInputs(const inference::ModelInferRequest& message,
                                const wire::Parser& parser, InferRequest& request) {
  const auto& raw = message.raw_input_contents();
  // As with Triton's shared memory, an input that lies elsewhere has no entry.
  const auto sent = std::ranges::count_if(message.inputs(), [](const InputMessage& tensor) {
    return !tensor.parameters().contains("file");
  });
  if (!raw.empty() && raw.size() != sent) {
    return absl::InvalidArgumentError(
        absl::StrCat("raw_input_contents has ", raw.size(), " entries, but inputs has ", sent,
                     sent < message.inputs_size() ? " beside its file" : ""));
  }
  for (int i = 0; const InputMessage& tensor : message.inputs()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(
        InferInput * input,
        request.AddInput(tensor.name(), tensor.datatype(), wire::ToVector(tensor.shape()),
                         ParametersOfMessage(tensor)));
    if (input->file) {
      if (EntriesOf(tensor.contents()) == 0) continue;
      return absl::InvalidArgumentError("input has both contents and a file");
    }
    if (raw.empty()) {
      ADAPTPOOL_RETURN_IF_ERROR(ConvertContents(tensor, *input));
    } else if (EntriesOf(tensor.contents()) == 0) {
      input->data = parser.BytesOf(raw[i++]);
    } else {
      return absl::InvalidArgumentError(
          tensor.name() + " has contents, and the request has raw_input_contents; use one of them");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DecodeProtobufRequest(const wire::Fragments& bytes, InferRequest& request) {
  wire::Parser parser(wire::UnknownFields::kRefuse);
  inference::ModelInferRequest message;
  const absl::Status parsed = parser.Parse(wire::Reader(bytes), message);
  request.id = message.id();
  ADAPTPOOL_RETURN_IF_ERROR(parsed);
  ADAPTPOOL_ASSIGN_OR_RETURN(request.model,
                             FindModel(message.model_name(), message.model_version()));
  ADAPTPOOL_ASSIGN_OR_RETURN(request.options,
                             ReadOptions(request.model, ParametersOfMessage(message)));
  for (const auto& output : message.outputs()) {
    ADAPTPOOL_RETURN_IF_ERROR(request.AddOutput(output.name(), true));
    ADAPTPOOL_RETURN_IF_ERROR(CheckTensorParameters(output.name(), ParametersOfMessage(output)));
  }
  request.CompleteOutputs(/*binary=*/true);
  return ReadProtobufInputs(message, parser, request);
}

grpc::ByteBuffer EncodeProtobufReply(const InferRequest& request, const Job& job) {
  inference::ModelInferResponse reply;
  reply.set_model_name(request.model.name);
  reply.set_model_version(kModelVersion);
  reply.set_id(request.id);
  for (const RequestedOutput& output : request.outputs) {
    const TensorInfo info = OutputOf(job, output).info;
    auto& tensor = *reply.add_outputs();
    tensor.set_name(output.name);
    tensor.set_datatype(DatatypeName(info.dtype));
    wire::SetList(info.shape, *tensor.mutable_shape());
  }
  wire::Writer writer;
  writer.Write(reply);
  // Always raw, since Triton's clients read numbers from nowhere else.
  for (const RequestedOutput& output : request.outputs) {
    writer.WriteBorrowed(inference::ModelInferResponse::kRawOutputContentsFieldNumber,
                         OutputOf(job, output).data);
  }
  return std::move(writer).Finish(job.outputs_owner());
}

}  // namespace adaptpool::server
