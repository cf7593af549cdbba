#include "server/rpc/unary_call.h"

#include <utility>

#include "adaptpool/status_macros.h"

namespace adaptpool::server {

void UnaryCall::OnMessage(std::optional<wire::Message> message) {
  if (!message) return End(absl::InvalidArgumentError("the call has no request message"));
  if (const absl::Status status = Admit(); !status.ok()) return End(status);
  message_ = *std::move(message);
  // Decoding takes at most about an element's work for each byte.
  const SizeClass decoding = SizeClassOf(std::ssize(message_.bytes()));
  Schedule(decoding, [this, decoding]() -> absl::Status {
    ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t converted_bytes, Decode(message_.bytes(), *job_));
    ADAPTPOOL_RETURN_IF_ERROR(job_->Reserve(std::ssize(message_.bytes()) + converted_bytes));
    return ContinueIn(SizeClassOf(job_->work()), decoding, [this] { return RunAndReply(); });
  });
}

absl::Status UnaryCall::RunAndReply() {
  ADAPTPOOL_RETURN_IF_ERROR(job_->Run());
  ADAPTPOOL_ASSIGN_OR_RETURN(grpc::ByteBuffer reply, Encode(*job_));
  const bool small = reply.Length() <= Admission::kSmallJobBytes;
  if (!small) reply_owner_ = job_->outputs_owner();
  job_.reset();
  message_ = {};
  small ? WriteAndEnd(reply) : Write(reply);
  return absl::OkStatus();
}

void UnaryCall::OnWritten() {
  reply_owner_.reset();
  End(absl::OkStatus());
}

}  // namespace adaptpool::server
