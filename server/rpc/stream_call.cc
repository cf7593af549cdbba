#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "adaptpool/status_macros.h"
#include "server/rpc/grpc_call.h"
#include "server/rpc/stream_protocol.h"

namespace adaptpool::server {
namespace {

// Feeds a StreamProtocol one message at a time, while the next one is being read. No third is asked
// for, so flow control holds back a client that is faster than the pooling.
class StreamCall final : public GrpcCall {
 public:
  StreamCall(Shared& shared, grpc::CallbackServerContext& context)
      : GrpcCall(Method::kPoolStream, shared, context),
        stream_(admission(), run_options(), [this] { return Admit(); }) {}

 private:
  void OnMessage(std::optional<wire::Message> message) override {
    {
      const std::scoped_lock lock(handover_mutex_);
      next_ = std::move(message);
      next_has_arrived_ = true;
      if (std::exchange(stepping_, true)) return;
    }
    StartStep(SizeClass::kInline);
  }

  // Runs while `stepping_` and no read is pending, so it has `next_` to itself.
  void StartStep(SizeClass least_class) {
    current_ = std::exchange(next_, std::nullopt);
    next_has_arrived_ = false;
    const int64_t size = current_ ? std::ssize(current_->bytes()) : 0;
    const Job* job = stream_.job();
    const SizeClass size_class =
        std::max(least_class, SizeClassOf(job != nullptr ? job->WorkOfStep(size) : size));
    if (!current_) return Schedule(size_class, [this] { return EndInput(); });
    // Here and not in the step, or the streams to be refused would queue with their uploads.
    if (const absl::Status status = stream_.Expect(size); !status.ok()) return End(status);
    // A stream that may yet be refused should not have a second chunk read for it.
    if (has_started()) Read();
    Schedule(size_class, [this] { return Receive(); });
  }

  bool has_started() const {
    return stream_.job() != nullptr && stream_.job()->stream_has_started();
  }

  absl::Status Receive() {
    const bool has_read_ahead = has_started();
    const bool is_header = stream_.job() == nullptr;
    const int64_t size = std::ssize(current_->bytes());
    const absl::Status status = stream_.Receive(current_->bytes());
    current_.reset();
    if (is_header) record().name = stream_.name();
    ADAPTPOOL_RETURN_IF_ERROR(status);
    Job& job = *stream_.job();
    if (!job.has_files()) return TakeNext(has_read_ahead);

    const auto reserve = [&job] { return job.Reserve(0); };
    const auto finish = [this, &job] {
      return job.status(0).ok() ? TakeNext(/*has_read_ahead=*/false) : job.status(0);
    };
    return ReadFiles(job, SizeClassOf(size), {reserve, finish});
  }

  absl::Status TakeNext(bool has_read_ahead) {
    bool more = false;
    {
      const std::scoped_lock lock(handover_mutex_);
      more = stepping_ = next_has_arrived_;
    }
    if (!has_read_ahead) {
      SetReserved(stream_.job()->reserved_bytes());
      Read();
    }
    // Not inline, or a run of tiny chunks would nest its steps without bound.
    if (more) StartStep(SizeClass::kShort);
    return absl::OkStatus();
  }

  absl::Status EndInput() {
    ADAPTPOOL_RETURN_IF_ERROR(stream_.EndInput());
    SetReserved(stream_.job()->reserved_bytes());
    OnWritten();
    return absl::OkStatus();
  }

  void OnWritten() override {
    std::optional<grpc::ByteBuffer> message = stream_.NextReply();
    return message ? Write(*message) : End(absl::OkStatus());
  }

  StreamProtocol stream_;
  // In both, unset stands for the end of the input.
  std::optional<wire::Message> current_;
  std::optional<wire::Message> next_;

  std::mutex handover_mutex_;
  bool stepping_ = false;
  bool next_has_arrived_ = false;
};

}  // namespace

GrpcCall* StartStreamCall(GrpcCall::Shared& shared, grpc::CallbackServerContext& context) {
  return GrpcCall::Start(std::make_shared<StreamCall>(shared, context));
}

}  // namespace adaptpool::server
