#ifndef ADAPTPOOL_SERVER_INFERENCE_GRPC_SERVICE_H_
#define ADAPTPOOL_SERVER_INFERENCE_GRPC_SERVICE_H_

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/rpc/call_router.h"

namespace adaptpool::server {

// inference.GRPCInferenceService, which adds its ModelInfer to `router`.
std::unique_ptr<grpc::Service> MakeInferenceService(CallRouter& router);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_GRPC_SERVICE_H_
