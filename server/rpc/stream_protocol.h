#ifndef ADAPTPOOL_SERVER_RPC_STREAM_PROTOCOL_H_
#define ADAPTPOOL_SERVER_RPC_STREAM_PROTOCOL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "proto/wire/fragments.h"
#include "server/jobs/job.h"

namespace adaptpool::server {

// Translates between the messages of a PoolStream call and its job, free of sockets and threads:
//
//   Receive(header), Receive(chunk)..., EndInput(), then NextReply() until it gives nothing.
//
// If the header names a file, the caller has the job's files read in place of the chunks.
//
// An error frees the job, and every later step repeats it. One thread at a time may use it.
class StreamProtocol {
 public:
  // `admit` is that of Job::OpenStream.
  StreamProtocol(Admission& admission, const RunOptions& options,
                 std::function<absl::Status()> admit)
      : job_(std::make_unique<Job>(admission, options)), admit_(std::move(admit)) {}

  // May come before Receive, to refuse a stream as busy without the work of its message.
  absl::Status Expect(int64_t message_bytes) {
    return job() == nullptr ? status_ : Settle(job_->AdmitStream(message_bytes));
  }
  absl::Status Receive(const wire::Fragments& message);

  // The client has closed its side.
  absl::Status EndInput();

  // The reply's header, then its chunks. The budget is free once this has given nothing, and the
  // messages are gone.
  std::optional<grpc::ByteBuffer> NextReply();

  // Null before the header, after an error and after the reply.
  Job* job() const { return has_header_ ? job_.get() : nullptr; }
  const std::string& name() const { return name_; }

 private:
  absl::Status Consume(const wire::Fragments& message);
  absl::Status Settle(absl::Status status);

  std::unique_ptr<Job> job_;
  const std::function<absl::Status()> admit_;
  absl::Status status_;
  std::string name_;
  bool has_header_ = false;
  bool input_ended_ = false;
  // Set once the reply's header is out. The next tensor is the last.
  std::optional<std::vector<std::span<const std::byte>>> unsent_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_STREAM_PROTOCOL_H_
