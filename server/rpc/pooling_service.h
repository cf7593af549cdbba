#ifndef ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_
#define ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_

#include <functional>

#include "absl/status/statusor.h"
#include "proto/codec/fragments.h"
#include "server/jobs/backend.h"
#include "server/rpc/raw_service.h"
#include "server/telemetry/call_record.h"

namespace adaptpool::server {

// adaptpool.v1.PoolingService. Explain and GetInfo take constant time, and are never refused as
// busy.
class PoolingService final : public RawService {
 public:
  explicit PoolingService(Resources& resources);

 private:
  void AddQuery(const char* path, Method method,
                std::function<absl::StatusOr<Bytes>(const wire::Fragments&)> answer);

  Resources& resources_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_POOLING_SERVICE_H_
