#include "server/jobs/call.h"

#include <utility>

namespace adaptpool::server {

Call::~Call() {
  backend_.metrics.Count(record_);
  LogCall(record_);
}

bool Call::Admit() {
  absl::StatusOr<Lease> place = admission().AdmitCall();
  if (!place.ok()) {
    End(place.status());
    return false;
  }
  place_ = *std::move(place);
  return true;
}

void Call::Schedule(SizeClass size_class, std::function<absl::Status()> step) {
  using Clock = CallRecord::Clock;
  auto task = [this, self = shared_from_this(), step = std::move(step), queued = Clock::now()] {
    const Clock::time_point started = Clock::now();
    absl::Status status = cancellation_.status();
    if (status.ok()) status = step();

    const std::scoped_lock lock(mutex_);
    record_.queue_time += started - queued;
    record_.compute_time += Clock::now() - started;
    if (!status.ok() && MarkEnded(status)) SendStatus(status);
  };
  backend_.work_queues.Submit(size_class, this, std::move(task));
  // A cancellation that came a moment ago found nothing to withdraw.
  if (size_class != SizeClass::kInline && !cancellation_.status().ok()) Cancel();
}

void Call::End(const absl::Status& status) {
  const std::scoped_lock lock(mutex_);
  if (MarkEnded(status)) SendStatus(status);
}

void Call::Cancel() {
  cancellation_.Cancel();
  End(cancellation_.status());
  backend_.work_queues.Withdraw(this);
}

bool Call::MarkEnded(const absl::Status& status) {
  if (std::exchange(ended_, true)) return false;
  cancellation_.Cancel();
  record_.status = status;
  // Before the client can learn of the end, so that its next call finds the place free.
  place_ = {};
  return true;
}

}  // namespace adaptpool::server
