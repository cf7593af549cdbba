#ifndef ADAPTPOOL_SERVER_RPC_HEALTH_SERVICE_H_
#define ADAPTPOOL_SERVER_RPC_HEALTH_SERVICE_H_

#include <mutex>
#include <set>

#include "server/rpc/raw_service.h"

namespace adaptpool::server {

// grpc.health.v1.Health, for the whole server ("") and for PoolingService. gRPC's own leaves its
// watchers open, which would hold up a shutdown. Safe across threads.
class HealthService final : public RawService {
 public:
  HealthService();

  // Turns NOT_SERVING for good, and tells the watchers.
  void StopServing();

  // Ends each watch, present and future, once it has been told the status.
  void EndWatches();

 private:
  class Watcher;

  // Also guards the watchers' state.
  std::mutex mutex_;
  bool serving_ = true;
  bool ending_watches_ = false;
  std::set<Watcher*> watchers_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_HEALTH_SERVICE_H_
