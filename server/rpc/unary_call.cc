#include <memory>
#include <optional>
#include <utility>

#include "adaptpool/status_macros.h"
#include "server/jobs/job.h"
#include "server/rpc/grpc_call.h"

namespace adaptpool::server {
namespace {

class UnaryCall final : public Call {
 public:
  using Call::Call;

 private:
  void OnMessage(std::optional<wire::Message> message) override {
    if (!message) return End(absl::InvalidArgumentError("the call has no request message"));
    const size_t size = message->bytes().size();
    if (const absl::Status status = admission().CheckMessageSize(size); !status.ok()) {
      return End(status);
    }
    request_ = *std::move(message);
    // Decoding takes at most about an element's work for each byte.
    const Lane lane = LaneFor(static_cast<int64_t>(size));
    Schedule(lane, [this, lane] { return Admit(lane); });
  }

  absl::Status Admit(Lane current_lane) {
    ADAPTPOOL_ASSIGN_OR_RETURN(job_, UnaryJob::Admit(std::move(request_), admission(), record()));
    const Lane lane = LaneFor(job_->work());
    if (lane <= current_lane) return RunAndReply();
    Schedule(lane, [this] { return RunAndReply(); });
    return absl::OkStatus();
  }

  absl::Status RunAndReply() {
    ADAPTPOOL_ASSIGN_OR_RETURN(UnaryJob::Reply reply, job_->Run(run_options()));
    if (reply.message.Length() <= Admission::kSmallJobBytes) {
      reply.owner.reset();
      WriteAndEnd(reply.message);
    } else {
      reply_owner_ = std::move(reply.owner);
      Write(reply.message);
    }
    return absl::OkStatus();
  }

  void OnWritten() override {
    reply_owner_.reset();
    End(absl::OkStatus());
  }

  wire::Message request_;
  std::unique_ptr<UnaryJob> job_;
  wire::Owner reply_owner_;
};

}  // namespace

RawReactor* StartUnaryCall(Method method, Resources& resources,
                           grpc::CallbackServerContext& context) {
  return Call::Start(std::make_shared<UnaryCall>(method, resources, context));
}

}  // namespace adaptpool::server
