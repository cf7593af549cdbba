#ifndef ADAPTPOOL_SERVER_RPC_UNARY_CALL_H_
#define ADAPTPOOL_SERVER_RPC_UNARY_CALL_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "proto/codec/limits.h"
#include "server/jobs/job.h"
#include "server/rpc/grpc_call.h"

namespace adaptpool::server {

// A call of one message each way, in any protocol over gRPC.
class UnaryCall : public GrpcCall {
 public:
  using GrpcCall::GrpcCall;

 protected:
  // Adds the message's items to `job`, and gives the bytes that it holds for them beside the
  // message.
  virtual absl::StatusOr<int64_t> Decode(const wire::Fragments& message, Job& job) = 0;
  // Also lets go of what Decode has kept.
  virtual absl::StatusOr<grpc::ByteBuffer> Encode(const Job& job) = 0;

 private:
  void OnMessage(std::optional<wire::Message> message) final;
  void OnWritten() final;
  absl::Status AdmitMessage(int64_t size);
  absl::Status RunAndReply();

  // Pays for a large message while it waits its turn to be decoded.
  Lease message_reservation_;
  wire::Message message_;
  std::unique_ptr<Job> job_ =
      std::make_unique<Job>(admission(), run_options(), wire::kMaxReplyBytes);
  // Holds the reply's share of the budget until it has been written.
  wire::Owner reply_owner_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_UNARY_CALL_H_
