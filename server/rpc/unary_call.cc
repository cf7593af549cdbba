#include "server/rpc/unary_call.h"

#include <utility>

#include "adaptpool/status_macros.h"

namespace adaptpool::server {

void UnaryCall::OnMessage(std::optional<wire::Message> message) {
  if (!message) return End(absl::InvalidArgumentError("the call has no request message"));
  const int64_t size = std::ssize(message->bytes());
  if (const absl::Status status = AdmitMessage(size); !status.ok()) return End(status);
  message_ = *std::move(message);
  // Decoding takes at most about an element's work for each byte.
  const SizeClass decoding = SizeClassOf(size);
  Schedule(decoding, [this, decoding, size]() -> absl::Status {
    const absl::StatusOr<int64_t> converted_bytes = Decode(message_.bytes(), *job_);
    if (!converted_bytes.ok()) {
      message_reservation_ = {};
      return converted_bytes.status();
    }
    const auto reserve = [this, size, held_bytes = size + *converted_bytes] {
      // The job's share takes the place of the message's, since it may need all of the budget.
      message_reservation_ = {};
      return job_->Reserve(held_bytes, size);
    };
    const auto finish = [this] { return RunAndReply(); };
    if (job_->has_files()) return ReadFiles(*job_, decoding, {reserve, finish});
    ADAPTPOOL_RETURN_IF_ERROR(reserve());
    return ContinueIn(SizeClassOf(job_->work()), decoding, finish);
  });
}

absl::Status UnaryCall::AdmitMessage(int64_t size) {
  ADAPTPOOL_RETURN_IF_ERROR(Admit());
  if (size <= kOpeningBytes) return absl::OkStatus();
  ADAPTPOOL_ASSIGN_OR_RETURN(message_reservation_, admission().ReserveUpload(size, size));
  return absl::OkStatus();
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
