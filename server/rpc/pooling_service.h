#ifndef ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_
#define ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/rpc/call_router.h"

namespace adaptpool::server {

// adaptpool.v1.PoolingService, which adds the methods that pool to `router`.
std::unique_ptr<grpc::Service> MakePoolingService(CallRouter& router);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_
