#ifndef ADAPTPOOL_CLIENT_CPP_JOBS_SENDER_H_
#define ADAPTPOOL_CLIENT_CPP_JOBS_SENDER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/client.h"
#include "client/cpp/jobs/job_split.h"
#include "client/cpp/transport/bounds.h"
#include "client/cpp/transport/connection.h"
#include "client/cpp/transport/limits_cache.h"
#include "client/cpp/transport/shared_memory.h"
#include "proto/codec/request.h"

namespace adaptpool::client {

// What all the RPCs of one method call share.
struct Session {
  const ClientOptions& options;
  Connection& connection;
  LimitsCache& limits;
  SharedMemory& shared_memory;
  Bounds bounds;
};

// A validated job, whose bytes are in `data` or else come from `source`. Or else it names a `file`,
// whose shape only the server knows, and `whole` then has specs but no plans.
struct Job {
  // The request for `part` of it, without elements.
  wire::RequestView Header(const JobPart& part) const {
    return {file != nullptr ? nullptr : &part.input(), {}, part.specs, name, file};
  }

  JobPart whole;
  std::span<const std::byte> data;
  const TensorSource* source = nullptr;
  const File* file = nullptr;
  std::string_view name;
};

// Validates in the engine's order, so that the errors are the engine's.
absl::StatusOr<Job> MakeJob(const TensorView& input, std::span<const Spec> specs,
                            std::string_view name);
absl::StatusOr<Job> MakeJob(const File& input, std::span<const Spec> specs, std::string_view name);

// What one or more requests put into a call.
struct CallSize {
  // For a file, only the header's is known.
  static CallSize Of(const Job& job, const JobPart& part);

  CallSize& operator+=(const CallSize& other);

  // Whether a server takes it in one stream, and in one unary call that is not better streamed.
  bool FitsStream(const ServerLimits& limits) const;
  bool FitsUnary(const ServerLimits& limits, const ClientOptions& options) const;

  wire::RequestSize header;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t working_bytes = 0;  // Of the request that needs most.
};

// Pools a job of any size: in shared memory, in one unary call, in one stream, or in parts.
absl::StatusOr<std::vector<Result>> SendJob(const Session& session, const Job& job);

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_JOBS_SENDER_H_
