#include "server/rpc/grpc_call.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/codec/status.h"
#include "server/config/units.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {
namespace {

CancellationToken::Clock::time_point SteadyDeadline(const grpc::CallbackServerContext& context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  if (left > std::chrono::years(1)) return CancellationToken::Clock::time_point::max();
  return CancellationToken::Clock::now() + left;
}

}  // namespace

Call::Call(Method method, Resources& resources, grpc::CallbackServerContext& context)
    : resources_(resources),
      context_(context),
      cancellation_(SteadyDeadline(context)),
      record_{.method = method},
      stall_timer_(resources.stall_timeout) {
  resources_.message_quota.AddCalls(1);
  // gRPC forgets the peer once its connection is gone. A unary call is spared the cost.
  if (method == Method::kPoolStream) peer_ = context.peer();
}

Call::~Call() {
  resources_.message_quota.AddCalls(-1);
  resources_.metrics.Count(record_);
  LogCall(record_, [this] { return peer_; });
}

RawReactor* Call::Start(const std::shared_ptr<Call>& call) {
  absl::StatusOr<Lease> place = call->admission().AdmitCall();
  if (place.ok()) {
    call->place_ = *std::move(place);
    call->Read();
  } else {
    call->End(place.status());
  }
  // The watchdog's reference is the one that keeps the call alive until OnDone.
  call->resources_.watchdog.Watch(call);
  return call.get();
}

void Call::Read() {
  const std::scoped_lock lock(mutex_);
  if (ended_) return;
  stall_timer_.Start(Clock::now());
  StartRead(&incoming_);
}

void Call::Write(grpc::ByteBuffer& message) {
  const std::scoped_lock lock(mutex_);
  if (ended_) return;
  PrepareWrite(message);
  StartWrite(&outgoing_);
}

void Call::SetReserved(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  stall_timer_.SetReserved(bytes);
}

void Call::End(const absl::Status& status) {
  const std::scoped_lock lock(mutex_);
  EndLocked(status);
}

void Call::WriteAndEnd(grpc::ByteBuffer& message) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(ended_, true)) return;
  place_ = {};
  PrepareWrite(message);
  StartWriteAndFinish(&outgoing_, {}, grpc::Status::OK);
}

void Call::Schedule(Lane lane, std::function<absl::Status()> step) {
  auto task = [this, self = shared_from_this(), step = std::move(step), queued = Clock::now()] {
    const Clock::time_point started = Clock::now();
    absl::Status status = cancellation_.status();
    if (status.ok()) status = step();

    const std::scoped_lock lock(mutex_);
    record_.queue_time += started - queued;
    record_.compute_time += Clock::now() - started;
    if (!status.ok()) EndLocked(status);
  };
  resources_.scheduler.Submit(lane, this, std::move(task));
  // A cancellation that came a moment ago found nothing to withdraw.
  if (lane != Lane::kInline && !cancellation_.status().ok()) OnCancel();
}

void Call::OnReadDone(bool ok) {
  {
    const std::scoped_lock lock(mutex_);
    stall_timer_.Stop(Clock::now(), static_cast<int64_t>(incoming_.Length()));
    if (ended_) return;
  }
  if (!ok) return context_.IsCancelled() ? OnCancel() : OnMessage(std::nullopt);

  wire::Message message(incoming_);
  incoming_.Clear();
  record_.received_bytes += static_cast<int64_t>(message.bytes().size());
  OnMessage(std::move(message));
}

void Call::OnWriteDone(bool ok) {
  {
    const std::scoped_lock lock(mutex_);
    stall_timer_.Stop(Clock::now(), outgoing_bytes_);
    outgoing_.Clear();
    if (ended_) return;
  }
  return ok ? OnWritten() : OnCancel();
}

void Call::OnCancel() {
  cancellation_.Cancel();
  End(cancellation_.status());
  resources_.scheduler.Withdraw(this);
}

void Call::OnDone() {
  {
    const std::scoped_lock lock(mutex_);
    done_ = true;
    if (peer_.empty() &&
        (!record_.status.ok() || record_.failed_items > 0 || ShouldLog(LogLevel::kDebug))) {
      peer_ = context_.peer();
    }
  }
  resources_.watchdog.Forget(this);
}

void Call::CheckForStall(Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  if (done_ || !record_.status.ok() || !stall_timer_.Expired(now)) return;
  const bool writing = outgoing_bytes_ > 0;
  record_.status = absl::DeadlineExceededError(absl::StrCat(
      "the client stalled: it ", writing ? "did not read the reply" : "did not finish the request",
      ", nor move ", FormatSize(stall_timer_.least_bytes()),
      " in whole messages, within --stall-timeout, which is ",
      FormatDuration(resources_.stall_timeout)));
  // A status would wait behind the unread reply, so the stream is reset instead.
  if (writing) context_.TryCancel();
  EndLocked(record_.status);
}

void Call::EndLocked(const absl::Status& status) {
  if (std::exchange(ended_, true)) return;
  cancellation_.Cancel();
  record_.status = status;
  // Before the client can learn of the end, so that its next call finds the place free.
  place_ = {};
  Finish(wire::ToGrpcStatus(status));
}

void Call::PrepareWrite(grpc::ByteBuffer& message) {
  // The reply's time starts afresh, whatever the request has used up.
  if (outgoing_bytes_ == 0) stall_timer_.Reset();
  outgoing_bytes_ = static_cast<int64_t>(message.Length());
  outgoing_.Swap(&message);
  record_.sent_bytes += outgoing_bytes_;
  stall_timer_.Start(Clock::now(), outgoing_bytes_);
}

}  // namespace adaptpool::server
