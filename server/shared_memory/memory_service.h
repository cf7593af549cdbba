#ifndef ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_SERVICE_H_
#define ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_SERVICE_H_

#include <atomic>
#include <chrono>
#include <string>

#include "server/jobs/call.h"
#include "server/shared_memory/shared_regions.h"
#include "server/transport/listener.h"

namespace adaptpool::server {

// Serves the connections to each `PATH.memory`. Once it has taken one, it must live until the
// process ends.
class MemoryService {
 public:
  MemoryService(Backend& backend, std::chrono::milliseconds stall_timeout)
      : backend_(backend), stall_timeout_(stall_timeout), regions_(backend.admission) {}

  // Takes over a connection, on a thread of its own. `peer` is its name in the log.
  Listener::IsSilent Serve(int fd, const std::string& peer);

  // Whether a request is still unanswered. A response leaves after its call has ended.
  bool busy() const { return unanswered_ > 0; }

 private:
  Backend& backend_;
  const std::chrono::milliseconds stall_timeout_;
  SharedRegions regions_;
  std::atomic<int> unanswered_ = 0;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SHARED_MEMORY_MEMORY_SERVICE_H_
