#include "server/rpc/stream_protocol.h"

#include <algorithm>
#include <utility>

#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "proto/codec/limits.h"
#include "proto/codec/request.h"
#include "proto/codec/response.h"

namespace adaptpool::server {

absl::Status StreamProtocol::Receive(const wire::Fragments& message) {
  return status_.ok() ? Settle(Consume(message)) : status_;
}

absl::Status StreamProtocol::EndInput() {
  if (!status_.ok() || job_ == nullptr) return status_;
  input_ended_ = true;
  if (job_->has_files()) return Settle(job_->Run());
  return Settle(has_header_ ? job_->FinishStream()
                            : absl::InvalidArgumentError("the stream ended without a header"));
}

std::optional<grpc::ByteBuffer> StreamProtocol::NextReply() {
  if (!input_ended_ || job_ == nullptr) return std::nullopt;
  if (!unsent_) {
    unsent_.emplace();
    for (const OutputBuffers& result : job_->outputs(0)) {
      for (const ResultField& field : kResultFields) unsent_->emplace_back(result.*field.buffer);
    }
    std::ranges::reverse(*unsent_);
    std::erase_if(*unsent_, [](auto tensor) { return tensor.empty(); });
    return wire::EncodeStreamResponseHeader(job_->plans(0), name_);
  }
  if (unsent_->empty()) {
    job_.reset();
    return std::nullopt;
  }
  std::span<const std::byte>& tensor = unsent_->back();
  const auto chunk = tensor.first(std::min<size_t>(tensor.size(), wire::kMaxReplyChunkBytes));
  tensor = tensor.subspan(chunk.size());
  if (tensor.empty()) unsent_->pop_back();
  return wire::EncodeStreamResponseChunk(chunk, job_->outputs_owner());
}

absl::Status StreamProtocol::Consume(const wire::Fragments& message) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const wire::StreamRequest part,
                             wire::DecodeStreamRequest(message, has_header_ ? nullptr : &name_));
  if (!part.header) {
    if (job_->has_files()) {
      return absl::InvalidArgumentError("the stream has a chunk, but its header names a file");
    }
    if (has_header_) return job_->Append(part.chunk.spans());
    return absl::InvalidArgumentError("the stream starts with a chunk, but needs a header first");
  }
  if (std::exchange(has_header_, true)) {
    return absl::InvalidArgumentError("the stream has a second header, but takes only one");
  }
  if (part.header->file) {
    job_->AddFile({*part.header->file, part.header->specs});
    return admit_();
  }
  ADAPTPOOL_RETURN_IF_ERROR(job_->Add(part.header->input.info, part.header->specs));
  return job_->OpenStream(std::ssize(message), admit_);
}

absl::Status StreamProtocol::Settle(absl::Status status) {
  if (!status.ok()) job_.reset();
  return status_ = std::move(status);
}

}  // namespace adaptpool::server
