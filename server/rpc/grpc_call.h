#ifndef ADAPTPOOL_SERVER_RPC_GRPC_CALL_H_
#define ADAPTPOOL_SERVER_RPC_GRPC_CALL_H_

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "proto/wire/fragments.h"
#include "server/admission/stall_timer.h"
#include "server/admission/watchdog.h"
#include "server/jobs/call.h"
#include "server/rpc/waiting_calls.h"

namespace adaptpool::server {

// A call over gRPC: its reads and writes, and the client's stalls.
//
// A unary method is served as a stream of one message each way, which is the same on the wire.
// gRPC then leaves the request of a refused call unread, and a stall can be timed. Once the call
// has ended, the protected methods do nothing.
class GrpcCall : public grpc::ServerGenericBidiReactor, public Call, public Watchdog::Watched {
 public:
  // What all such calls share.
  struct Shared {
    Backend& backend;
    std::chrono::milliseconds stall_timeout;
    WaitingCalls waiting{backend.admission.limits()};
    Watchdog watchdog{stall_timeout};
  };

  GrpcCall(Method method, Shared& shared, grpc::CallbackServerContext& context);

  // Opens the call and reads its first message, or else refuses it.
  static GrpcCall* Start(const std::shared_ptr<GrpcCall>& call);

 protected:
  absl::Status Admit() final;

  // Answers Read. Unset means that the client has closed its side.
  virtual void OnMessage(std::optional<wire::Message> message) = 0;
  // Answers Write, once the transport has taken all of the message.
  virtual void OnWritten() = 0;

  // At most one read and one write may be pending. A write empties `message`.
  void Read();
  void Write(grpc::ByteBuffer& message);
  // Saves a turn of gRPC's event loop, but gives up the call's place before the message has left.
  void WriteAndEnd(grpc::ByteBuffer& message);

  // The call holds this many bytes of the budget, which sets the least rate of its client.
  void SetReserved(int64_t bytes);

 private:
  using Clock = Watchdog::Clock;

  void SendStatus(const absl::Status& status) override;
  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override { Cancel(); }
  void OnDone() override;
  void CheckForStall(Clock::time_point now) override;

  // Needs the mutex.
  void PrepareWrite(grpc::ByteBuffer& message);

  Shared& shared_;
  grpc::CallbackServerContext& context_;  // Gone after OnDone.
  uint64_t ticket_ = 0;                   // Among the waiting calls.
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;

  // The mutex guards these too, and the starting of gRPC's operations.
  bool done_ = false;
  int64_t outgoing_bytes_ = 0;  // Of the latest write; 0 until the reply starts.
  StallTimer stall_timer_;
};

// Each starts a call that frees itself.
GrpcCall* StartPoolCall(Method method, GrpcCall::Shared& shared,
                        grpc::CallbackServerContext& context);
GrpcCall* StartStreamCall(GrpcCall::Shared& shared, grpc::CallbackServerContext& context);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_GRPC_CALL_H_
