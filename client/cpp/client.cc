#include "adaptpool/client.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "client/cpp/jobs/batch.h"
#include "client/cpp/jobs/sender.h"
#include "client/cpp/transport/channel_set.h"
#include "client/cpp/transport/connection.h"
#include "client/cpp/transport/limits_cache.h"
#include "client/cpp/transport/metadata.h"
#include "client/cpp/transport/rpc.h"
#include "client/cpp/transport/shared_memory.h"
#include "proto/codec/message_io.h"

namespace adaptpool {

class Client::State {
 public:
  State(ClientOptions options, std::unique_ptr<client::ChannelSet> channels)
      : options_(std::move(options)),
        connection_(options_, std::move(channels)),
        limits_(connection_),
        shared_memory_(options_, connection_) {}

  client::SharedMemory& shared_memory() { return shared_memory_; }

  // Starts the clock of one method call.
  absl::StatusOr<client::Session> Begin(const CallOptions& call) {
    client::Bounds bounds = {.stop = call.stop};
    ADAPTPOOL_ASSIGN_OR_RETURN(bounds.metadata,
                               client::MergeMetadata(options_.metadata, call.metadata));
    if (const auto timeout = call.timeout ? call.timeout : options_.timeout) {
      bounds.deadline = client::FromNow(*timeout);
    }
    return client::Session{options_, connection_, limits_, shared_memory_, std::move(bounds)};
  }

  BatchOutcome Send(const client::Job& job, const CallOptions& call) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const client::Session session, Begin(call));
    return client::SendJob(session, job);
  }

 private:
  const ClientOptions options_;
  client::Connection connection_;
  client::LimitsCache limits_;
  client::SharedMemory shared_memory_;
};

Client::Client(std::shared_ptr<State> state) : state_(std::move(state)) {}

absl::StatusOr<Client> Client::Create(ClientOptions options) {
  if (options.chunk_bytes < 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("chunk_bytes is ", options.chunk_bytes, ", but must be at least 1"));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(options.metadata, client::MergeMetadata({}, options.metadata));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::unique_ptr<client::ChannelSet> channels,
                             client::ChannelSet::Create(options));
  return Client(std::make_shared<State>(std::move(options), std::move(channels)));
}

absl::StatusOr<SharedTensor> Client::Empty(TensorInfo info) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t size, ByteSize(info, "tensor"));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::shared_ptr<client::TensorMemory> memory,
                             state_->shared_memory().Allocate(size));
  return SharedTensor(std::move(info), memory->bytes().first(size), memory);
}

absl::StatusOr<Result> Client::Pool(const TensorView& input, const Spec& spec,
                                    const CallOptions& options) const {
  const absl::StatusOr<client::Job> job = client::MakeJob(input, {&spec, 1}, options.name);
  if (!job.ok()) {
    // The engine's error for a lone spec does not call it "specs[0]".
    ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size()));
    ADAPTPOOL_RETURN_IF_ERROR(Plan::Create(input.info, spec).status());
    return job.status();
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, state_->Send(*job, options));
  return std::move(results.front());
}

absl::StatusOr<std::vector<Result>> Client::Pool(const TensorView& input,
                                                 std::span<const Spec> specs,
                                                 const CallOptions& options) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(const client::Job job, client::MakeJob(input, specs, options.name));
  return state_->Send(job, options);
}

absl::StatusOr<std::vector<Result>> Client::PoolFrom(const TensorSource& input,
                                                     std::span<const Spec> specs,
                                                     const CallOptions& options) const {
  if (!input.read) return absl::InvalidArgumentError("input.read is not set");
  client::Job job = {.source = &input, .name = options.name};
  ADAPTPOOL_ASSIGN_OR_RETURN(job.whole,
                             client::JobPart::Create(input.info, {specs.begin(), specs.end()}));
  return state_->Send(job, options);
}

absl::StatusOr<Result> Client::Pool(const File& input, const Spec& spec,
                                    const CallOptions& options) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results,
                             Pool(input, std::span(&spec, 1), options));
  return std::move(results.front());
}

absl::StatusOr<std::vector<Result>> Client::Pool(const File& input, std::span<const Spec> specs,
                                                 const CallOptions& options) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(const client::Job job, client::MakeJob(input, specs, options.name));
  return state_->Send(job, options);
}

absl::StatusOr<std::vector<BatchOutcome>> Client::PoolBatch(std::span<const BatchJob> jobs,
                                                            const CallOptions& options) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(const client::Session session, state_->Begin(options));
  return client::SendBatch(session, jobs);
}

absl::StatusOr<std::vector<AxisExplanation>> Client::Explain(std::span<const int64_t> input_size,
                                                             std::span<const int64_t> output_size,
                                                             const CallOptions& options) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(const client::Session session, state_->Begin(options));
  absl::StatusOr<wire::Message> reply;
  ADAPTPOOL_RETURN_IF_ERROR(
      session.connection.Retry(session.bounds, [&](const client::Channel& channel) {
        reply = client::CallUnary(channel, session.bounds, client::kExplainMethod,
                                  wire::EncodeExplainRequest(input_size, output_size));
        return reply.status();
      }));
  return wire::DecodeExplainResponse(reply->bytes());
}

absl::StatusOr<ServerInfo> Client::GetInfo(const CallOptions& options) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(const client::Session session, state_->Begin(options));
  return client::FetchInfo(session.connection, session.bounds);
}

absl::Status Client::Health(const CallOptions& options) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(const client::Session session, state_->Begin(options));
  return session.connection.TryEach(session.bounds, [&](const client::Channel& channel) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const wire::Message reply,
                               client::CallUnary(channel, session.bounds, client::kHealthMethod,
                                                 wire::EncodeHealthRequest()));
    return wire::IsServing(reply.bytes()) ? absl::OkStatus()
                                          : absl::UnavailableError("it reports NOT_SERVING");
  });
}

}  // namespace adaptpool
