#ifndef ADAPTPOOL_CLIENT_CPP_JOBS_RECEIVER_H_
#define ADAPTPOOL_CLIENT_CPP_JOBS_RECEIVER_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/pool.h"
#include "client/cpp/jobs/job_split.h"
#include "proto/codec/response.h"
#include "proto/wire/fragments.h"

namespace adaptpool::client {

// Copies the reply to one part into its job's results. A reply that is not what the part's plans
// give is INTERNAL, so a faulty server cannot make the client write out of bounds.
class Receiver {
 public:
  // `results` are those of `job`, and are allocated if there are none yet. So a job that the server
  // refuses has allocated nothing here either.
  static absl::StatusOr<Receiver> Create(const JobPart& job, const JobPart& part,
                                         const wire::Response& header,
                                         std::vector<Result>& results);

  // For a reply that holds its elements.
  static absl::Status ReceiveWhole(const JobPart& job, const JobPart& part,
                                   const wire::Response& response, std::vector<Result>& results);

  // Takes the next bytes of the tensors, in the header's order.
  absl::Status Append(const wire::Fragments& chunk);
  absl::Status Finish() const;

 private:
  // A file has no plans, so its results get the reply's dtypes and shapes.
  static absl::StatusOr<Receiver> ForFile(std::span<const Spec> specs, const wire::Response& header,
                                          std::vector<Result>& results);

  // The bytes still to come of each non-empty tensor.
  std::vector<std::span<std::byte>> unfilled_;
  size_t current_ = 0;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_JOBS_RECEIVER_H_
