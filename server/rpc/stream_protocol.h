#ifndef ADAPTPOOL_SERVER_RPC_STREAM_PROTOCOL_H_
#define ADAPTPOOL_SERVER_RPC_STREAM_PROTOCOL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "adaptpool/plan.h"
#include "adaptpool/stream.h"
#include "proto/codec/fragments.h"
#include "proto/codec/request.h"
#include "server/admission/admission.h"
#include "server/jobs/outputs.h"

namespace adaptpool::server {

// The state machine of a PoolStream call, free of sockets and threads:
//
//   Receive(header), Receive(chunk)..., EndInput(), then NextReply() until it gives nothing.
//
// An error frees all that the job holds, and every later step repeats it. One thread at a time may
// use a job.
class StreamJob {
 public:
  // `admission`, and what `options` points to, must outlive the job.
  StreamJob(Admission& admission, const RunOptions& options)
      : admission_(admission), options_(options) {}

  absl::Status Receive(const wire::Fragments& message);

  // The client has closed its side.
  absl::Status EndInput();

  // The reply's header, then its chunks. The budget is free once this has given nothing, and the
  // messages are gone.
  std::optional<grpc::ByteBuffer> NextReply();

  // Roughly the elements that the next step takes, for LaneFor. EndInput has a size of 0.
  int64_t WorkOfStep(size_t message_size) const;

  // From the header to the end of the reply.
  int64_t reserved_bytes() const { return outputs_->reservation().amount(); }

  bool has_header() const { return !plans_.empty(); }
  const std::string& name() const { return name_; }

 private:
  absl::Status Consume(const wire::Fragments& message);
  absl::Status Begin(const wire::Request& header);
  absl::Status Complete();
  absl::Status Settle(absl::Status status);

  Admission& admission_;
  const RunOptions options_;
  absl::Status status_;

  std::string name_;
  std::vector<Plan> plans_;
  Cost cost_;
  int64_t input_bytes_ = 0;
  int64_t working_bytes_ = 0;
  std::shared_ptr<Outputs> outputs_;
  std::optional<Stream> stream_;  // Set from the header to the end of the input.

  bool header_to_send_ = false;
  std::vector<std::span<const std::byte>> unsent_;  // The next tensor is the last.
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_STREAM_PROTOCOL_H_
