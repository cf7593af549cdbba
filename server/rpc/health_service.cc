#include "server/rpc/health_service.h"

#include <utility>

#include "adaptpool/status_macros.h"
#include "grpc/health/v1/health.pb.h"
#include "proto/codec/message_io.h"

namespace adaptpool::server {
namespace {

using HealthReply = grpc::health::v1::HealthCheckResponse;

absl::StatusOr<bool> NamesKnownService(const grpc::ByteBuffer& message) {
  grpc::health::v1::HealthCheckRequest request;
  ADAPTPOOL_RETURN_IF_ERROR(wire::Parse(wire::Message(message).bytes(), request));
  return request.service().empty() || request.service() == "adaptpool.v1.PoolingService";
}

HealthReply::ServingStatus HealthOf(bool known_service, bool serving) {
  if (!known_service) return HealthReply::SERVICE_UNKNOWN;
  return serving ? HealthReply::SERVING : HealthReply::NOT_SERVING;
}

grpc::ByteBuffer EncodeHealth(HealthReply::ServingStatus status) {
  HealthReply reply;
  reply.set_status(status);
  return wire::Serialize(reply);
}

}  // namespace

class HealthService::Watcher final : public grpc::ServerBidiReactor<Bytes, Bytes> {
 public:
  explicit Watcher(HealthService& service) : service_(service) { StartRead(&message_); }

  // Sends what the client does not know yet. Needs the service's mutex.
  void CatchUp() {
    if (writing_ || ended_) return;
    const HealthReply::ServingStatus status = HealthOf(known_service_, service_.serving_);
    if (std::exchange(last_sent_, status) != status) {
      writing_ = true;
      message_ = EncodeHealth(status);
      StartWrite(&message_);
    } else if (service_.ending_watches_) {
      End({grpc::StatusCode::UNAVAILABLE, "the server is stopping"});
    }
  }

 private:
  void OnReadDone(bool ok) override {
    const absl::StatusOr<bool> known =
        ok ? NamesKnownService(message_) : absl::InvalidArgumentError("the call has no request");
    const std::scoped_lock lock(service_.mutex_);
    if (!known.ok()) return End(wire::ToGrpcStatus(known.status()));
    known_service_ = *known;
    service_.watchers_.insert(this);
    CatchUp();
  }

  void OnWriteDone(bool ok) override {
    const std::scoped_lock lock(service_.mutex_);
    writing_ = false;
    return ok ? CatchUp() : End(grpc::Status::CANCELLED);
  }

  void OnCancel() override {
    const std::scoped_lock lock(service_.mutex_);
    End(grpc::Status::CANCELLED);
  }

  void OnDone() override {
    {
      const std::scoped_lock lock(service_.mutex_);
      service_.watchers_.erase(this);
    }
    delete this;
  }

  void End(const grpc::Status& status) {
    if (!std::exchange(ended_, true)) Finish(status);
  }

  HealthService& service_;
  Bytes message_;
  bool known_service_ = false;
  HealthReply::ServingStatus last_sent_ = HealthReply::UNKNOWN;
  bool writing_ = false;
  bool ended_ = false;
};

HealthService::HealthService() {
  AddInstant("/grpc.health.v1.Health/Check",
             [this](Context&, const Bytes& request) -> absl::StatusOr<Bytes> {
               ADAPTPOOL_ASSIGN_OR_RETURN(const bool known, NamesKnownService(request));
               if (!known) {
                 return absl::NotFoundError("service must be empty or adaptpool.v1.PoolingService");
               }
               const std::scoped_lock lock(mutex_);
               return EncodeHealth(HealthOf(known, serving_));
             });
  AddStreaming("/grpc.health.v1.Health/Watch", [this](Context*) { return new Watcher(*this); });
}

void HealthService::StopServing() {
  const std::scoped_lock lock(mutex_);
  serving_ = false;
  for (Watcher* watcher : watchers_) watcher->CatchUp();
}

void HealthService::EndWatches() {
  const std::scoped_lock lock(mutex_);
  ending_watches_ = true;
  for (Watcher* watcher : watchers_) watcher->CatchUp();
}

}  // namespace adaptpool::server
