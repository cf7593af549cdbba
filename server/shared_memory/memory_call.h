#ifndef ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_CALL_H_
#define ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_CALL_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/executor.h"
#include "proto/codec/request.h"
#include "server/admission/stall_timer.h"
#include "server/jobs/call.h"
#include "server/jobs/job.h"
#include "server/shared_memory/shared_regions.h"

namespace adaptpool::server {

// What the calls of one connection share.
struct MemoryPeer {
  Backend& backend;
  SharedRegions& regions;
  std::chrono::milliseconds stall_timeout;
  std::string name;
  // Asked on any thread, about once a millisecond, while a job runs.
  std::function<bool()> has_left;
};

// One job in shared memory. It runs on its connection's thread, since handing it to another and
// back takes as long as a small job. So nothing of it runs between two of its methods.
//
// It is its job's executor, to look between two tiles whether the client is still there.
class MemoryCall final : public Call, private Executor {
 public:
  using Clock = std::chrono::steady_clock;

  explicit MemoryCall(const MemoryPeer& peer);

  using Call::End;
  using Call::Open;

  // Each gives a MemoryResponse, which is empty if more input is to come. `message_bytes` is the
  // length of the request's message.
  absl::StatusOr<std::string> Start(const wire::MemoryRequest& request, int64_t message_bytes);
  absl::StatusOr<std::string> Continue(const wire::SharedBytes& input);

  void SetName(std::string name) { record().name = std::move(name); }
  // When a client that sends no further input has stalled.
  Clock::time_point stall_deadline() const { return stall_timer_.deadline(); }

 private:
  void SendStatus(const absl::Status& /*status*/) override {}

  int concurrency() const override { return peer_.backend.work_queues.concurrency(); }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    peer_.backend.work_queues.ParallelFor(count, task);
  }
  void Yield() override;

  absl::StatusOr<SharedSpan> FindInput(const wire::SharedBytes& range) const;
  absl::StatusOr<std::string> Append(const SharedSpan& piece);
  std::string Respond();

  const MemoryPeer& peer_;
  StallTimer stall_timer_;
  std::atomic<Clock::time_point> next_look_;
  SharedSpan outputs_;
  Job job_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_CALL_H_
