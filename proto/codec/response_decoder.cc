// Each Merge function adds a message's fields to what is there, and returns false on bad bytes.

#include <algorithm>
#include <utility>

#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/limits.h"
#include "proto/codec/reader.h"
#include "proto/codec/response.h"
#include "proto/codec/types.h"

namespace adaptpool::wire {
namespace {

bool AppendLength(uint64_t length, std::vector<int64_t>& shape) {
  shape.push_back(static_cast<int64_t>(length));
  return shape.size() <= kMaxRank;
}

bool MergeResponseTensor(Reader reader, ResponseTensor& tensor) {
  for (Field field; reader.ReadField(field);) {
    if (field.tag == VarintTag(v1::Tensor::kDtypeFieldNumber)) {
      const auto dtype = FromNumber(kDTypeNumbers, static_cast<int32_t>(field.value));
      if (!dtype) return false;
      tensor.info.dtype = *dtype;
    } else if (field.tag == VarintTag(v1::Tensor::kShapeFieldNumber)) {
      if (!AppendLength(field.value, tensor.info.shape)) return false;
    } else if (field.tag == DelimitedTag(v1::Tensor::kShapeFieldNumber)) {
      tensor.info.shape.reserve(std::min<size_t>(field.payload.remaining(), kMaxRank));
      for (uint64_t length = 0; field.payload.ReadVarint(length);) {
        if (!AppendLength(length, tensor.info.shape)) return false;
      }
      if (field.payload.malformed()) return false;
    } else if (field.tag == DelimitedTag(v1::Tensor::kDataFieldNumber)) {
      tensor.data = field.payload.ToFragments();
    }
  }
  return !reader.malformed();
}

bool MergeResult(Reader reader, ResponseResult& result) {
  for (Field field; reader.ReadField(field);) {
    if (field.tag == DelimitedTag(v1::Result::kOutputFieldNumber)) {
      if (!MergeResponseTensor(field.payload, result.output)) return false;
    } else if (field.tag == DelimitedTag(v1::Result::kIndicesFieldNumber)) {
      if (!result.indices) result.indices.emplace();
      if (!MergeResponseTensor(field.payload, *result.indices)) return false;
    }
  }
  return !reader.malformed();
}

bool MergeResponse(Reader reader, Response& response) {
  for (Field field; reader.ReadField(field);) {
    if (field.tag == DelimitedTag(v1::PoolResponse::kResultsFieldNumber)) {
      if (std::ssize(response.results) == kMaxSpecs) return false;
      if (!MergeResult(field.payload, response.results.emplace_back())) return false;
    } else if (field.tag == DelimitedTag(v1::PoolResponse::kNameFieldNumber)) {
      response.name = field.payload.ToString();
    }
  }
  return !reader.malformed();
}

bool MergeBatchItem(Reader reader, BatchItem& item) {
  auto code = absl::StatusCode::kOk;
  std::string message;
  for (Field field; reader.ReadField(field);) {
    if (field.tag == VarintTag(v1::BatchItem::kCodeFieldNumber)) {
      code = static_cast<absl::StatusCode>(static_cast<int32_t>(field.value));
    } else if (field.tag == DelimitedTag(v1::BatchItem::kMessageFieldNumber)) {
      message = field.payload.ToString();
    } else if (field.tag == DelimitedTag(v1::BatchItem::kResponseFieldNumber)) {
      if (!MergeResponse(field.payload, item.response)) return false;
    }
  }
  item.status = absl::Status(code, message);
  return !reader.malformed();
}

absl::Status MalformedReplyError() {
  return absl::InternalError("the server's reply is malformed");
}

}  // namespace

absl::StatusOr<Response> DecodeResponse(const Fragments& message) {
  Response response;
  if (!MergeResponse(Reader(message), response)) return MalformedReplyError();
  return response;
}

absl::StatusOr<std::vector<BatchItem>> DecodeBatchResponse(const Fragments& message) {
  std::vector<BatchItem> items;
  Reader reader(message);
  for (Field field; reader.ReadField(field);) {
    if (field.tag != DelimitedTag(v1::PoolBatchResponse::kItemsFieldNumber)) continue;
    if (std::ssize(items) == kMaxBatchItems ||
        !MergeBatchItem(field.payload, items.emplace_back())) {
      return MalformedReplyError();
    }
  }
  if (reader.malformed()) return MalformedReplyError();
  return items;
}

absl::StatusOr<StreamResponse> DecodeStreamResponse(const Fragments& message) {
  std::optional<Response> header;
  Reader chunk;
  Reader reader(message);
  for (Field field; reader.ReadField(field);) {
    if (field.tag == DelimitedTag(v1::PoolStreamResponse::kHeaderFieldNumber)) {
      if (!header) header.emplace();
      if (!MergeResponse(field.payload, *header)) return MalformedReplyError();
    } else if (field.tag == DelimitedTag(v1::PoolStreamResponse::kChunkFieldNumber)) {
      header.reset();  // Of a oneof's members, the last wins.
      chunk = field.payload;
    }
  }
  if (reader.malformed()) return MalformedReplyError();
  if (header) return StreamResponse{.header = std::move(header)};
  return StreamResponse{.chunk = chunk.ToFragments()};
}

}  // namespace adaptpool::wire
