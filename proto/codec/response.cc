#include "proto/codec/response.h"

#include <cstring>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/parser.h"
#include "proto/codec/status.h"
#include "proto/codec/types.h"
#include "proto/wire/writer.h"

namespace adaptpool::wire {
namespace {

void WriteResultTensor(int number, const TensorInfo& info, std::span<const std::byte> data,
                       bool use_values, Writer& writer) {
  writer.WriteNested(number, [&] {
    writer.Write(ToMessage(info));
    if (data.empty()) return;
    if (!use_values) {
      writer.WriteBorrowed(v1::Tensor::kDataFieldNumber, data);
      return;
    }
    writer.WriteNested(v1::Tensor::kValuesFieldNumber, [&] {
      const size_t element_bytes = SizeOf(info.dtype);
      for (size_t offset = 0; offset < data.size(); offset += element_bytes) {
        const double value[] = {LoadAsDouble(info.dtype, &data[offset])};
        writer.Append(std::as_bytes(std::span(value)));
      }
    });
  });
}

template <typename Integer>
absl::Status CheckExact(const std::string& path, std::span<const std::byte> data) {
  for (size_t i = 0; i < data.size() / sizeof(Integer); ++i) {
    Integer element = 0;
    std::memcpy(&element, &data[i * sizeof element], sizeof element);
    if (static_cast<double>(element) == static_cast<long double>(element)) continue;
    const std::string entry = absl::StrCat(path, "[", i, "] is ");
    const std::string fault = "`values` would round; send the input as `data`";
    return WithMessageToSend(
        absl::InvalidArgumentError(absl::StrCat(entry, "a number that ", fault)),
        absl::StrCat(entry, element, ", which ", fault));
  }
  return absl::OkStatus();
}

// With no `outputs`, the tensors have no elements.
void WriteResponse(const ResponseView& response, Writer& writer) {
  for (size_t i = 0; i < response.plans.size(); ++i) {
    const Plan& plan = response.plans[i];
    const OutputBuffers buffers = response.outputs.empty() ? OutputBuffers() : response.outputs[i];
    writer.WriteNested(v1::PoolResponse::kResultsFieldNumber, [&] {
      for (const auto& [field, info] : TensorsOf(plan)) {
        WriteResultTensor(v1::Result::descriptor()->FindFieldByName(field.name)->number(), *info,
                          buffers.*field.buffer, response.use_values, writer);
      }
    });
  }
  v1::PoolResponse rest;
  rest.set_name(std::string(response.name));
  writer.Write(rest);
}

void WriteBatchItem(const BatchItemView& item, Writer& writer) {
  if (!item.status.ok()) {
    v1::BatchItem failure;
    failure.set_code(static_cast<int>(item.status.code()));
    failure.set_message(MessageToSend(item.status));
    writer.Write(failure);
  }
  writer.WriteNested(v1::BatchItem::kResponseFieldNumber, [&] {
    WriteResponse(item.status.ok() ? item.response : ResponseView{.name = item.response.name},
                  writer);
  });
}

absl::Status MalformedReplyError() {
  return absl::InternalError("the server's reply is malformed");
}

absl::StatusOr<ResponseTensor> ReadResultTensor(const v1::Tensor& message, const Parser& parser) {
  const std::optional<DType> dtype = FromNumber(kDTypeNumbers, message.dtype());
  if (!dtype || message.shape_size() > kMaxRank) return MalformedReplyError();
  return ResponseTensor{{*dtype, ToVector(message.shape())}, parser.BytesOf(message.data())};
}

absl::StatusOr<Response> ReadResponse(const v1::PoolResponse& message, const Parser& parser) {
  Response response = {.name = message.name()};
  for (const v1::Result& sent : message.results()) {
    ResponseResult& result = response.results.emplace_back();
    std::vector<const google::protobuf::FieldDescriptor*> fields;
    v1::Result::GetReflection()->ListFields(sent, &fields);
    for (const google::protobuf::FieldDescriptor* field : fields) {
      const auto& tensor =
          static_cast<const v1::Tensor&>(v1::Result::GetReflection()->GetMessage(sent, field));
      ADAPTPOOL_ASSIGN_OR_RETURN(result.emplace_back(), ReadResultTensor(tensor, parser));
    }
  }
  return response;
}

}  // namespace

int64_t ValuesBytes(std::span<const Plan> plans) {
  int64_t total = 0;
  for (const Plan& plan : plans) {
    for (const PlannedTensor& tensor : TensorsOf(plan)) {
      const absl::StatusOr<int64_t> bytes = ByteSize({DType::kFloat64, tensor.info->shape});
      if (!bytes.ok() || __builtin_add_overflow(total, *bytes, &total)) {
        return std::numeric_limits<int64_t>::max();
      }
    }
  }
  return total;
}

absl::Status CheckValuesAreExact(const ResponseView& response) {
  for (size_t i = 0; response.use_values && i < response.plans.size(); ++i) {
    for (const auto& [field, info] : TensorsOf(response.plans[i])) {
      if (info->dtype != DType::kInt64 && info->dtype != DType::kUInt64) continue;
      const auto check = info->dtype == DType::kInt64 ? CheckExact<int64_t> : CheckExact<uint64_t>;
      ADAPTPOOL_RETURN_IF_ERROR(
          check(absl::StrCat("results[", i, "].", field.name), response.outputs[i].*field.buffer));
    }
  }
  return absl::OkStatus();
}

grpc::ByteBuffer EncodeResponse(const ResponseView& response, Owner owner) {
  Writer writer;
  WriteResponse(response, writer);
  return std::move(writer).Finish(std::move(owner));
}

grpc::ByteBuffer EncodeBatchResponse(std::span<const BatchItemView> items, Owner owner) {
  Writer writer;
  for (const BatchItemView& item : items) {
    writer.WriteNested(v1::PoolBatchResponse::kItemsFieldNumber,
                       [&] { WriteBatchItem(item, writer); });
  }
  return std::move(writer).Finish(std::move(owner));
}

grpc::ByteBuffer EncodeStreamResponseHeader(std::span<const Plan> plans, std::string_view name) {
  Writer writer;
  writer.WriteNested(v1::PoolStreamResponse::kHeaderFieldNumber,
                     [&] { WriteResponse({.plans = plans, .name = name}, writer); });
  return std::move(writer).Finish();
}

grpc::ByteBuffer EncodeStreamResponseChunk(std::span<const std::byte> chunk, Owner owner) {
  Writer writer;
  writer.WriteBorrowed(v1::PoolStreamResponse::kChunkFieldNumber, chunk);
  return std::move(writer).Finish(std::move(owner));
}

std::string EncodeMemoryResponse(const MemoryResponseView& response) {
  v1::MemoryResponse message;
  message.set_code(static_cast<int>(response.status.code()));
  message.set_message(MessageToSend(response.status));
  message.set_token(std::string(response.token));
  message.set_needed_output_bytes(response.needed_output_bytes);
  Writer writer;
  writer.Write(message);
  if (!response.plans.empty()) {
    writer.WriteNested(v1::MemoryResponse::kResponseFieldNumber, [&] {
      WriteResponse({.plans = response.plans, .name = response.name}, writer);
    });
  }
  return writer.framing();
}

absl::StatusOr<Response> DecodeResponse(const Fragments& bytes) {
  Parser parser(UnknownFields::kSkip);
  v1::PoolResponse message;
  if (!parser.Parse(Reader(bytes), message).ok()) return MalformedReplyError();
  return ReadResponse(message, parser);
}

absl::StatusOr<std::vector<BatchItem>> DecodeBatchResponse(const Fragments& bytes) {
  const absl::StatusOr<std::vector<Reader>> parts =
      Parser(UnknownFields::kSkip).SplitBatch(bytes, v1::PoolBatchResponse::kItemsFieldNumber);
  if (!parts.ok()) return MalformedReplyError();
  std::vector<BatchItem> items;
  v1::BatchItem message;
  for (const Reader& part : *parts) {
    Parser parser(UnknownFields::kSkip);
    if (!parser.Parse(part, message).ok()) return MalformedReplyError();
    ADAPTPOOL_ASSIGN_OR_RETURN(Response response, ReadResponse(message.response(), parser));
    items.push_back({absl::Status(static_cast<absl::StatusCode>(message.code()), message.message()),
                     std::move(response)});
  }
  return items;
}

absl::StatusOr<StreamResponse> DecodeStreamResponse(const Fragments& bytes) {
  Parser parser(UnknownFields::kSkip);
  v1::PoolStreamResponse message;
  if (!parser.Parse(Reader(bytes), message).ok()) return MalformedReplyError();
  if (!message.has_header()) return StreamResponse{.chunk = parser.BytesOf(message.chunk())};
  ADAPTPOOL_ASSIGN_OR_RETURN(Response header, ReadResponse(message.header(), parser));
  return StreamResponse{.header = std::move(header)};
}

absl::StatusOr<MemoryResponse> DecodeMemoryResponse(const Fragments& bytes) {
  Parser parser(UnknownFields::kSkip);
  v1::MemoryResponse message;
  if (!parser.Parse(Reader(bytes), message).ok()) return MalformedReplyError();
  MemoryResponse response = {
      .status = absl::Status(static_cast<absl::StatusCode>(message.code()), message.message()),
      .token = parser.BytesOf(message.token()).ToString(),
      .needed_output_bytes = message.needed_output_bytes()};
  if (message.has_response()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(response.response, ReadResponse(message.response(), parser));
  }
  return response;
}

}  // namespace adaptpool::wire
