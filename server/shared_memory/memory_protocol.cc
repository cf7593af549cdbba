#include "server/shared_memory/memory_protocol.h"

#include "adaptpool/status_macros.h"
#include "proto/codec/request.h"
#include "proto/codec/response.h"

namespace adaptpool::server {

MemoryProtocol::~MemoryProtocol() {
  EndCall(absl::CancelledError("the job was cancelled"));
  for (const std::string& token : tokens_) peer_.regions.Release(token);
}

std::string MemoryProtocol::Answer(absl::StatusOr<MemoryMessage> message) {
  absl::StatusOr<std::string> response = Perform(std::move(message));
  // Before the client can learn of the end, so that its next job finds the place and budget free.
  if (!response.ok() || !response->empty()) EndCall(response.status());
  return response.ok() ? *std::move(response)
                       : wire::EncodeMemoryResponse({.status = response.status()});
}

void MemoryProtocol::EndCall(const absl::Status& status) {
  if (call_) call_->End(status);
  call_.reset();
}

absl::StatusOr<std::string> MemoryProtocol::Perform(absl::StatusOr<MemoryMessage> message) {
  std::string name;
  absl::StatusOr<wire::MemoryRequest> request;
  const int64_t message_bytes = message.ok() ? std::ssize(message->bytes) : 0;
  // Decoding takes at most about an element's work for each byte.
  peer_.backend.work_queues.RunHere(SizeClassOf(message_bytes), [&] {
    request = message.ok()
                  ? wire::DecodeMemoryRequest(wire::Fragments(message->bytes.span()), &name)
                  : message.status();
  });

  if (call_) {
    ADAPTPOOL_RETURN_IF_ERROR(request.status());
    if (!request->attach && !request->header) return call_->Continue(request->input);
    return absl::InvalidArgumentError("the job waits for more input, but got a header or attach");
  }
  if (request.ok() && request->attach) {
    ADAPTPOOL_ASSIGN_OR_RETURN(std::string token, peer_.regions.Attach(message->descriptor.get()));
    return wire::EncodeMemoryResponse({.token = tokens_.emplace_back(std::move(token))});
  }
  if (request.ok() && !request->header) {
    return absl::FailedPreconditionError("no job waits for input; start one with a header");
  }

  // A request that cannot be read counts as a call too, so that it is logged.
  call_.emplace(peer_).SetName(std::move(name));
  ADAPTPOOL_RETURN_IF_ERROR(request.status());
  ADAPTPOOL_RETURN_IF_ERROR(call_->Open());
  *message = {};  // The job reserves for the masks itself.
  return call_->Start(*request, message_bytes);
}

}  // namespace adaptpool::server
