// The servers that the wire benchmark compares adaptpool-server with: a bare socket, and the
// service as gRPC's tutorial would have it, on generated messages and the same kernels.
//
// It prints the socket's port and the service's address, and serves until standard input ends.

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <iostream>
#include <memory>

#include "adaptpool/pool.h"
#include "adaptpool/v1/pooling.grpc.pb.h"
#include "proto/codec/status.h"
#include "tests/bench/bare_socket.h"

namespace adaptpool::bench {
namespace {

class PlainService final : public v1::PoolingService::Service {
  // Only the adaptive avg of float32.
  grpc::Status Pool(grpc::ServerContext* /*context*/, const v1::PoolRequest* request,
                    v1::PoolResponse* response) override {
    const v1::Tensor& input = request->input();
    const auto& size = request->specs(0).output_size();
    const absl::StatusOr<Result> result = adaptpool::Pool(
        {{DType::kFloat32, {input.shape().begin(), input.shape().end()}},
         std::as_bytes(std::span(input.data()))},
        Spec{.reduction = Reduction::kAvg, .output_size = {size.begin(), size.end()}},
        {.executor = threads_.get()});
    if (!result.ok()) return wire::ToGrpcStatus(result.status());

    v1::Tensor& output = *response->add_results()->mutable_output();
    output.set_dtype(v1::DTYPE_FLOAT32);
    for (const int64_t length : result->output.info.shape) output.add_shape(length);
    output.set_data(result->output.data.data(), result->output.data.size());
    return grpc::Status::OK;
  }

  // The empty call: no fields either way.
  grpc::Status GetInfo(grpc::ServerContext* /*context*/, const v1::GetInfoRequest* /*request*/,
                       v1::GetInfoResponse* /*response*/) override {
    return grpc::Status::OK;
  }

  std::unique_ptr<Executor> threads_ = MakeThreadPool(DefaultThreadCount());
};

}  // namespace
}  // namespace adaptpool::bench

int main() {
  adaptpool::bench::PlainService service;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return 1;
  std::cout << adaptpool::bench::StartSocketSink() << " 127.0.0.1:" << port << '\n' << std::flush;
  std::cin.get();
  server->Shutdown();
}
