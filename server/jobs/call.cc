#include "server/jobs/call.h"

#include <utility>

#include "adaptpool/status_macros.h"

namespace adaptpool::server {

Call::~Call() {
  if (!leaves_record_) return;
  backend_.metrics.Count(record_);
  LogCall(record_);
}

absl::Status Call::Hold(absl::StatusOr<Lease> granted, Lease& held) {
  const std::scoped_lock lock(mutex_);
  if (ended_) return cancellation_.status();
  ADAPTPOOL_ASSIGN_OR_RETURN(held, std::move(granted));
  return absl::OkStatus();
}

void Call::Schedule(SizeClass size_class, std::function<absl::Status()> step) {
  auto task = [this, self = shared_from_this(), step = std::move(step),
               queued = CallRecord::Clock::now()] {
    if (const absl::Status status = RunStep(queued, step); !status.ok()) End(status);
  };
  backend_.work_queues.Submit(size_class, this, std::move(task));
  // A cancellation that came a moment ago found nothing to withdraw.
  if (size_class != SizeClass::kInline && !cancellation_.status().ok()) Cancel();
}

absl::Status Call::ContinueIn(SizeClass size_class, SizeClass current,
                              std::function<absl::Status()> next) {
  if (size_class <= current) return next();
  Schedule(size_class, std::move(next));
  return absl::OkStatus();
}

absl::Status Call::RunHere(SizeClass size_class, absl::FunctionRef<absl::Status()> step) {
  const auto queued = CallRecord::Clock::now();
  absl::Status status;
  backend_.work_queues.RunHere(size_class, [&] { status = RunStep(queued, step); });
  return status;
}

absl::Status Call::RunStep(CallRecord::Clock::time_point queued,
                           absl::FunctionRef<absl::Status()> step) {
  const auto started = CallRecord::Clock::now();
  absl::Status status = cancellation_.status();
  if (status.ok()) status = step();

  const std::scoped_lock lock(mutex_);
  record_.queue_time += started - queued;
  record_.compute_time += CallRecord::Clock::now() - started;
  return status;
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
  open_ = {};
  return true;
}

}  // namespace adaptpool::server
