#ifndef ADAPTPOOL_SERVER_RPC_GRPC_CALL_H_
#define ADAPTPOOL_SERVER_RPC_GRPC_CALL_H_

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "adaptpool/cancellation.h"
#include "adaptpool/pool.h"
#include "proto/codec/fragments.h"
#include "server/admission/admission.h"
#include "server/admission/stall_timer.h"
#include "server/admission/watchdog.h"
#include "server/admission/work_queues.h"
#include "server/jobs/backend.h"
#include "server/rpc/streaming_handler.h"
#include "server/telemetry/call_record.h"

namespace adaptpool::server {

// What every pooling call does alike: admission, deadlines, cancellation, stalls and its record.
//
// A unary method is served as a stream of one message each way, which is the same on the wire.
// gRPC then leaves the request unread until the call has been admitted.
//
// A call may end at any moment, from any thread. After that the protected methods do nothing, and
// the object lives on until gRPC and its last task have let go of it.
class Call : public RawReactor,
             public Watchdog::Watched,
             public std::enable_shared_from_this<Call> {
 public:
  Call(Method method, Resources& resources, grpc::CallbackServerContext& context);
  ~Call() override;

  // Admits the call and reads its first message, or else refuses it.
  static RawReactor* Start(const std::shared_ptr<Call>& call);

 protected:
  // Answers Read. Unset means that the client has closed its side.
  virtual void OnMessage(std::optional<wire::Message> message) = 0;
  // Answers Write, once the transport has taken all of the message.
  virtual void OnWritten() = 0;

  // At most one read and one write may be pending. A write empties `message`.
  void Read();
  void Write(grpc::ByteBuffer& message);

  // The call holds this many bytes of the budget, which sets the least rate of its client.
  void SetReserved(int64_t bytes);

  void End(const absl::Status& status);
  // Saves a turn of gRPC's event loop, but gives up the call's place before the message has left.
  void WriteAndEnd(grpc::ByteBuffer& message);

  // Runs `step` in the lane, unless the call has ended or expired by then. Its error ends the call.
  void Schedule(Lane lane, std::function<absl::Status()> step);

  Admission& admission() { return resources_.admission; }
  RunOptions run_options() const { return {&resources_.scheduler, &cancellation_}; }
  // Steps may set its name and its items.
  CallRecord& record() { return record_; }

 private:
  using Clock = Watchdog::Clock;

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;
  void CheckForStall(Clock::time_point now) override;

  // These need `mutex_`.
  void EndLocked(const absl::Status& status);
  void PrepareWrite(grpc::ByteBuffer& message);

  Resources& resources_;
  grpc::CallbackServerContext& context_;  // Gone after OnDone.
  CancellationToken cancellation_;
  CallRecord record_;
  std::string peer_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;

  // Guards what follows, the record's status and times, and the starting of gRPC's operations.
  std::mutex mutex_;
  Lease place_;
  bool ended_ = false;
  bool done_ = false;
  int64_t outgoing_bytes_ = 0;  // Of the latest write; 0 until the reply starts.
  StallTimer stall_timer_;
};

// Each starts a call that frees itself.
RawReactor* StartUnaryCall(Method method, Resources& resources,
                           grpc::CallbackServerContext& context);
RawReactor* StartStreamCall(Resources& resources, grpc::CallbackServerContext& context);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_GRPC_CALL_H_
