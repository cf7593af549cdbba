#ifndef ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_
#define ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <memory>

#include "server/jobs/call.h"
#include "server/transport/message_quota.h"

namespace adaptpool::server {

// Adds adaptpool.v1.PoolingService to `builder`. The result must outlive the server.
std::unique_ptr<grpc::Service> AddPoolingService(Backend& backend, MessageQuota& message_quota,
                                                 std::chrono::milliseconds stall_timeout,
                                                 grpc::ServerBuilder& builder);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_
