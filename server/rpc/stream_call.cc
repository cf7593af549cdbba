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

// Feeds a StreamJob one message at a time, while the next one is being read. No third is asked for,
// so flow control holds back a client that is faster than the pooling.
class StreamCall final : public Call {
 public:
  StreamCall(Resources& resources, grpc::CallbackServerContext& context)
      : Call(Method::kPoolStream, resources, context), job_(admission(), run_options()) {}

 private:
  void OnMessage(std::optional<wire::Message> message) override {
    {
      const std::scoped_lock lock(handover_mutex_);
      next_ = std::move(message);
      next_has_arrived_ = true;
      if (std::exchange(stepping_, true)) return;
    }
    StartStep(Lane::kInline);
  }

  // Runs while `stepping_` and no read is pending, so it has `next_` to itself.
  void StartStep(Lane least_lane) {
    current_ = std::exchange(next_, std::nullopt);
    next_has_arrived_ = false;
    const size_t size = current_ ? current_->bytes().size() : 0;
    const Lane lane = std::max(least_lane, LaneFor(job_.WorkOfStep(size)));
    if (!current_) return Schedule(lane, [this] { return EndInput(); });
    // A stream that is refused should not have had a chunk read for it.
    if (job_.has_header()) Read();
    Schedule(lane, [this] { return Receive(); });
  }

  absl::Status Receive() {
    const bool is_header = !job_.has_header();
    const absl::Status status = job_.Receive(current_->bytes());
    current_.reset();
    if (is_header) record().name = job_.name();
    ADAPTPOOL_RETURN_IF_ERROR(status);

    bool more = false;
    {
      const std::scoped_lock lock(handover_mutex_);
      more = stepping_ = next_has_arrived_;
    }
    if (is_header) {
      SetReserved(job_.reserved_bytes());
      Read();
    }
    // Not inline, or a run of tiny chunks would nest its steps without bound.
    if (more) StartStep(Lane::kShort);
    return absl::OkStatus();
  }

  absl::Status EndInput() {
    ADAPTPOOL_RETURN_IF_ERROR(job_.EndInput());
    OnWritten();
    return absl::OkStatus();
  }

  void OnWritten() override {
    std::optional<grpc::ByteBuffer> message = job_.NextReply();
    return message ? Write(*message) : End(absl::OkStatus());
  }

  StreamJob job_;
  // In both, unset stands for the end of the input.
  std::optional<wire::Message> current_;
  std::optional<wire::Message> next_;

  std::mutex handover_mutex_;
  bool stepping_ = false;
  bool next_has_arrived_ = false;
};

}  // namespace

RawReactor* StartStreamCall(Resources& resources, grpc::CallbackServerContext& context) {
  return Call::Start(std::make_shared<StreamCall>(resources, context));
}

}  // namespace adaptpool::server
