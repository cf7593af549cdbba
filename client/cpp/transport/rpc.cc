#include "client/cpp/transport/rpc.h"

#include "adaptpool/status_macros.h"
#include "proto/codec/status.h"

namespace adaptpool::client {

RpcScope::RpcScope(const Bounds& bounds)
    : bounds_(bounds), on_stop_(bounds.stop, Cancel{&context_}) {
  for (const auto& [key, value] : bounds.metadata) context_.AddMetadata(key, value);
  if (bounds.deadline != Clock::time_point::max()) {
    context_.set_deadline(std::chrono::system_clock::now() +
                          std::chrono::duration_cast<std::chrono::system_clock::duration>(
                              bounds.deadline - Clock::now()));
  }
}

RpcScope::~RpcScope() {
  queue_.Shutdown();
  Await();
}

bool RpcScope::Await() {
  void* tag = nullptr;
  bool ok = false;
  return queue_.Next(&tag, &ok) && ok;
}

absl::Status RpcScope::Translate(const grpc::Status& status) const {
  if (status.ok()) return absl::OkStatus();
  // gRPC has many wordings for these two, depending on who noticed first.
  if (status.error_code() == grpc::CANCELLED || status.error_code() == grpc::DEADLINE_EXCEEDED) {
    ADAPTPOOL_RETURN_IF_ERROR(bounds_.status());
  }
  return wire::FromGrpcStatus(status);
}

absl::StatusOr<wire::Message> CallUnary(const Channel& channel, const Bounds& bounds,
                                        const std::string& method,
                                        const grpc::ByteBuffer& request) {
  RpcScope scope(bounds);
  grpc::ByteBuffer reply;
  grpc::Status status;
  const auto call =
      grpc::GenericStub(channel).PrepareUnaryCall(scope.context(), method, request, scope.queue());
  call->StartCall();
  call->Finish(&reply, &status, &scope);
  scope.Await();
  ADAPTPOOL_RETURN_IF_ERROR(scope.Translate(status));
  return wire::Message(reply);
}

StreamRpc::StreamRpc(const Channel& channel, const Bounds& bounds, const std::string& method)
    : scope_(bounds),
      stream_(grpc::GenericStub(channel).PrepareCall(scope_.context(), method, scope_.queue())) {
  stream_->StartCall(this);
  started_ = scope_.Await();
}

StreamRpc::~StreamRpc() {
  if (finished_) return;
  scope_.context()->TryCancel();
  Finish().IgnoreError();
}

bool StreamRpc::Write(const grpc::ByteBuffer& message) {
  if (!started_) return false;
  stream_->Write(message, this);
  return scope_.Await();
}

bool StreamRpc::CloseWrites() {
  if (!started_) return false;
  stream_->WritesDone(this);
  return scope_.Await();
}

std::optional<wire::Message> StreamRpc::Read() {
  if (!started_) return std::nullopt;
  grpc::ByteBuffer message;
  stream_->Read(&message, this);
  if (!scope_.Await()) return std::nullopt;
  return wire::Message(message);
}

absl::Status StreamRpc::Finish() {
  finished_ = true;
  grpc::Status status;
  stream_->Finish(&status, this);
  scope_.Await();
  return scope_.Translate(status);
}

}  // namespace adaptpool::client
