#include <utility>

#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/parser.h"
#include "proto/codec/response.h"
#include "proto/codec/types.h"

namespace adaptpool::wire {
namespace {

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
    ADAPTPOOL_ASSIGN_OR_RETURN(result.output, ReadResultTensor(sent.output(), parser));
    if (!sent.has_indices()) continue;
    ADAPTPOOL_ASSIGN_OR_RETURN(result.indices, ReadResultTensor(sent.indices(), parser));
  }
  return response;
}

}  // namespace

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

}  // namespace adaptpool::wire
