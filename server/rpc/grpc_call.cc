#include "server/rpc/grpc_call.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/codec/limits.h"
#include "proto/codec/status.h"
#include "server/config/units.h"
#include "server/rpc/caller.h"

namespace adaptpool::server {
namespace {

static_assert(Admission::kWorkingOverrunBytes == wire::kWorkingOverrunBytes,
              "the C++ client splits a job by this figure");

CancellationToken::Clock::time_point SteadyDeadline(const grpc::CallbackServerContext& context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  if (left > std::chrono::years(1)) return CancellationToken::Clock::time_point::max();
  return CancellationToken::Clock::now() + left;
}

}  // namespace

GrpcCall::GrpcCall(Method method, Shared& shared, grpc::CallbackServerContext& context)
    : Call(method, shared.backend, SteadyDeadline(context)),
      shared_(shared),
      context_(context),
      stall_timer_(shared.stall_timeout) {
  // gRPC forgets the peer once its connection is gone. A unary call is spared the cost.
  if (method == Method::kPoolStream) record().peer = context.peer();
}

GrpcCall* GrpcCall::Start(const std::shared_ptr<GrpcCall>& call) {
  if (const absl::Status status = call->Open(); !status.ok()) {
    call->End(status);
  } else if (const auto other = call->shared_.waiting.Add(call, call->ticket_)) {
    other->Cancel(absl::UnavailableError(
        "the server is busy: more calls are sending their request than --max-calls allows; retry"));
  }
  call->Read();
  // The watchdog's reference is the one that keeps the call alive until OnDone.
  call->shared_.watchdog.Watch(call);
  return call.get();
}

absl::Status GrpcCall::Admit() {
  shared_.waiting.Remove(ticket_);
  return Call::Admit();
}

void GrpcCall::Read() {
  const std::scoped_lock lock(mutex());
  if (ended()) return;
  stall_timer_.Start(Clock::now());
  StartRead(&incoming_);
}

void GrpcCall::Write(grpc::ByteBuffer& message) {
  const std::scoped_lock lock(mutex());
  if (ended()) return;
  PrepareWrite(message);
  StartWrite(&outgoing_);
}

void GrpcCall::WriteAndEnd(grpc::ByteBuffer& message) {
  const std::scoped_lock lock(mutex());
  if (!MarkEnded(absl::OkStatus())) return;
  PrepareWrite(message);
  StartWriteAndFinish(&outgoing_, {}, grpc::Status::OK);
}

void GrpcCall::SetReserved(int64_t bytes) {
  const std::scoped_lock lock(mutex());
  stall_timer_.SetReserved(bytes);
}

void GrpcCall::SendStatus(const absl::Status& status) { Finish(wire::ToGrpcStatus(status)); }

void GrpcCall::OnReadDone(bool ok) {
  const auto size = static_cast<int64_t>(incoming_.Length());
  {
    const std::scoped_lock lock(mutex());
    stall_timer_.Stop(Clock::now(), size);
    if (ended()) return;
  }
  if (!ok) return context_.IsCancelled() ? Cancel() : OnMessage(std::nullopt);

  record().received_bytes += size;
  wire::Message message(incoming_);
  incoming_.Clear();
  OnMessage(std::move(message));
}

void GrpcCall::OnWriteDone(bool ok) {
  {
    const std::scoped_lock lock(mutex());
    stall_timer_.Stop(Clock::now(), outgoing_bytes_);
    outgoing_.Clear();
    if (ended()) return;
  }
  return ok ? OnWritten() : Cancel();
}

void GrpcCall::OnDone() {
  {
    const std::scoped_lock lock(mutex());
    done_ = true;
    IdentifyCaller(context_, record());
  }
  shared_.waiting.Remove(ticket_);
  shared_.watchdog.Forget(this);
}

void GrpcCall::CheckForStall(Clock::time_point now) {
  const std::scoped_lock lock(mutex());
  if (done_ || !stall_timer_.Expired(now)) return;
  const bool writing = outgoing_bytes_ > 0;
  // A status would wait behind the unread reply, so the stream is reset, even if it has failed.
  if (writing) context_.TryCancel();
  if (!record().status.ok()) return;
  record().status = absl::DeadlineExceededError(absl::StrCat(
      "the client stalled: it ", writing ? "did not read the reply" : "did not finish the request",
      ", nor move ", FormatSize(stall_timer_.least_bytes()),
      " in whole messages, within --stall-timeout, which is ",
      FormatDuration(shared_.stall_timeout)));
  if (MarkEnded(record().status)) SendStatus(record().status);
}

void GrpcCall::PrepareWrite(grpc::ByteBuffer& message) {
  // The reply's time starts afresh, whatever the request has used up.
  if (outgoing_bytes_ == 0) stall_timer_.Reset();
  outgoing_bytes_ = static_cast<int64_t>(message.Length());
  outgoing_.Swap(&message);
  record().sent_bytes += outgoing_bytes_;
  stall_timer_.Start(Clock::now(), outgoing_bytes_);
}

}  // namespace adaptpool::server
