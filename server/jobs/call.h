#ifndef ADAPTPOOL_SERVER_JOBS_CALL_H_
#define ADAPTPOOL_SERVER_JOBS_CALL_H_

#include <functional>
#include <memory>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "adaptpool/cancellation.h"
#include "adaptpool/pool.h"
#include "server/admission/admission.h"
#include "server/admission/work_queues.h"
#include "server/config/settings.h"
#include "server/jobs/job.h"
#include "server/sources/sources.h"
#include "server/telemetry/call_record.h"
#include "server/telemetry/metrics.h"

namespace adaptpool::server {

// What the calls of all front ends share.
struct Backend {
  explicit Backend(const Settings& settings)
      : admission(settings.limits),
        metrics(settings.limits, admission.usage()),
        sources(settings.sources, settings.limits, settings.stall_timeout),
        work_queues(settings.limits.threads) {}

  Admission admission;
  Metrics metrics;
  Sources sources;
  WorkQueues work_queues;  // Last: it may hold the last reference to a call.
};

// What a pooling call does in any protocol: it opens, takes a place once its request has come, runs
// its steps on the work queues until its deadline or its cancellation, and leaves a record in the
// metrics and the log.
//
// A call may end at any moment, from any thread. The object lives on until its front end and its
// last step have let go of it.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Method method, Backend& backend, CancellationToken::Clock::time_point deadline)
      : backend_(backend), cancellation_(deadline), record_{.method = method} {}
  virtual ~Call();

 protected:
  // Tells the client that the call has ended. It is called at most once, with `mutex()` held.
  virtual void SendStatus(const absl::Status& status) = 0;

  // As Admission's OpenCall and AdmitCall. The call holds both leases until it ends.
  absl::Status Open() { return Hold(admission().OpenCall(), open_); }
  virtual absl::Status Admit() { return Hold(admission().AdmitCall(), place_); }

  // Runs `step` in its class, unless the call has ended or expired by then. Its error ends the
  // call.
  void Schedule(SizeClass size_class, std::function<absl::Status()> step);

  // Ends a step of the class `current` with `next`, which moves to its own class if that is slower.
  absl::Status ContinueIn(SizeClass size_class, SizeClass current,
                          std::function<absl::Status()> next);

  // As Schedule, but on this thread, which waits for its turn. The error is left to the caller.
  absl::Status RunHere(SizeClass size_class, absl::FunctionRef<absl::Status()> step);

  // What a front end does around the reading of a job's files. Each runs as a step of the call.
  struct FileSteps {
    // Once the files' items are planned: Job::Reserve.
    std::function<absl::Status()> reserve;
    // Once each is pooled, or has failed alone.
    std::function<absl::Status()> finish;
  };

  // Ends a step of the class `planning` by handing `job`, which must be the call's own, to a thread
  // that reads and pools its files. The front end leaves the job alone until `steps.finish`.
  absl::Status ReadFiles(Job& job, SizeClass planning, FileSteps steps);

  // For what turned out to be only a question, such as for the size of a job's outputs.
  void LeaveNoRecord() { leaves_record_ = false; }

  void End(const absl::Status& status);
  // The client has gone, or its deadline has passed.
  void Cancel();
  // The same, for a reason that the front end knows.
  void Cancel(const absl::Status& reason) {
    End(reason);
    Cancel();
  }

  // Guards the record's status and times, and the two methods below.
  std::mutex& mutex() { return mutex_; }
  bool ended() const { return ended_; }
  // Ends the call, and leaves telling the client to the caller. False if it had already ended.
  bool MarkEnded(const absl::Status& status);

  Admission& admission() { return backend_.admission; }
  RunOptions run_options() const { return {&backend_.work_queues, &cancellation_}; }
  // Steps may set its name and its items.
  CallRecord& record() { return record_; }

 private:
  class FileReader;

  absl::Status Hold(absl::StatusOr<Lease> granted, Lease& held);

  // Runs a step that has got its turn, and records its times.
  absl::Status RunStep(CallRecord::Clock::time_point queued,
                       absl::FunctionRef<absl::Status()> step);

  Backend& backend_;
  CancellationToken cancellation_;
  CallRecord record_;
  bool leaves_record_ = true;

  std::mutex mutex_;
  Lease open_;
  Lease place_;
  bool ended_ = false;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_JOBS_CALL_H_
