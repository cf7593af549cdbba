#include "server/rpc/stream_protocol.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "proto/codec/limits.h"
#include "proto/codec/response.h"

namespace adaptpool::server {

absl::Status StreamJob::Receive(const wire::Fragments& message) {
  return status_.ok() ? Settle(Consume(message)) : status_;
}

absl::Status StreamJob::EndInput() { return status_.ok() ? Settle(Complete()) : status_; }

std::optional<grpc::ByteBuffer> StreamJob::NextReply() {
  if (stream_) return std::nullopt;
  if (std::exchange(header_to_send_, false)) return wire::EncodeStreamResponseHeader(plans_, name_);
  while (!unsent_.empty() && unsent_.back().empty()) unsent_.pop_back();
  if (unsent_.empty()) {
    outputs_.reset();
    return std::nullopt;
  }
  std::span<const std::byte>& tensor = unsent_.back();
  const auto chunk = tensor.first(std::min<size_t>(tensor.size(), wire::kMaxReplyChunkBytes));
  tensor = tensor.subspan(chunk.size());
  return wire::EncodeStreamResponseChunk(chunk, outputs_);
}

int64_t StreamJob::WorkOfStep(size_t message_size) const {
  const auto size = static_cast<int64_t>(message_size);
  if (!stream_) return size;
  // A step may also pool what earlier ones left over, which the working memory holds.
  const int64_t bytes = size + working_bytes_;
  if (bytes >= input_bytes_) return cost_.work;
  const int64_t share = cost_.work / (input_bytes_ / std::max<int64_t>(bytes, 1));
  // Work is not spread evenly over the input: regions may all lie in one item, and those outside it
  // are filled in one step. So only the steps of a tiny job may run on gRPC's thread.
  return std::max({size / 4, share, std::min(cost_.work, int64_t{1} << 20)});
}

absl::Status StreamJob::Consume(const wire::Fragments& message) {
  ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckMessageSize(message.size()));
  ADAPTPOOL_ASSIGN_OR_RETURN(const wire::StreamRequest part,
                             wire::DecodeStreamRequest(message, has_header() ? nullptr : &name_));
  if (part.header) {
    if (!has_header()) return Begin(*part.header);
    return absl::InvalidArgumentError("the stream has a second header, but takes only one");
  }
  if (!has_header()) {
    return absl::InvalidArgumentError("the stream starts with a chunk, but needs a header first");
  }
  if (!stream_) return absl::FailedPreconditionError("the stream's input has already ended");

  if (std::cmp_greater(part.chunk.size(), stream_->remaining())) {
    const TensorInfo& input = plans_.front().input();
    return absl::InvalidArgumentError(absl::StrCat(
        "the stream is too long: it has sent ",
        input_bytes_ - stream_->remaining() + part.chunk.size(), " bytes, but the input ",
        DTypeName(input.dtype), " ", FormatShape(input.shape), " has ", input_bytes_));
  }
  for (const wire::Fragments::Span span : part.chunk.spans()) {
    ADAPTPOOL_RETURN_IF_ERROR(stream_->Append(span));
  }
  return absl::OkStatus();
}

absl::Status StreamJob::Begin(const wire::Request& header) {
  ADAPTPOOL_ASSIGN_OR_RETURN(input_bytes_, ByteSize(header.input));
  ADAPTPOOL_ASSIGN_OR_RETURN(plans_, CreatePlans(header.input, header.specs));
  cost_ = TotalCost(plans_);
  ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckCost(cost_, "the job"));

  working_bytes_ = Stream::WorkingBytes(plans_);
  ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckWorkingBytes(working_bytes_, cost_));
  ADAPTPOOL_ASSIGN_OR_RETURN(Lease reservation,
                             admission_.Reserve(cost_.output_bytes + working_bytes_ +
                                                std::min(input_bytes_, kBytesInTransit)));
  ADAPTPOOL_ASSIGN_OR_RETURN(outputs_, Outputs::Allocate(plans_, std::move(reservation)));
  ADAPTPOOL_ASSIGN_OR_RETURN(stream_, Stream::Create(plans_, outputs_->buffers(), options_));
  return absl::OkStatus();
}

absl::Status StreamJob::Complete() {
  if (!has_header()) return absl::InvalidArgumentError("the stream ended without a header");
  if (!stream_) return absl::FailedPreconditionError("the stream's input has already ended");
  if (stream_->remaining() > 0) {
    const TensorInfo& input = plans_.front().input();
    return absl::InvalidArgumentError(
        absl::StrCat("the stream is too short: it ended after ",
                     input_bytes_ - stream_->remaining(), " bytes, but the input ",
                     DTypeName(input.dtype), " ", FormatShape(input.shape), " has ", input_bytes_));
  }
  ADAPTPOOL_RETURN_IF_ERROR(stream_->Finish());
  stream_.reset();
  outputs_->reservation().ShrinkTo(cost_.output_bytes);

  header_to_send_ = true;
  for (const OutputBuffers& result : outputs_->buffers()) {
    unsent_.insert(unsent_.end(), {result.output, result.indices});
  }
  std::ranges::reverse(unsent_);
  return absl::OkStatus();
}

absl::Status StreamJob::Settle(absl::Status status) {
  if (!status.ok()) {
    status_ = status;
    header_to_send_ = false;
    unsent_.clear();
    stream_.reset();
    outputs_.reset();
  }
  return status;
}

}  // namespace adaptpool::server
