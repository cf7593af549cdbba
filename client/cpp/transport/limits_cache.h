#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_LIMITS_CACHE_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_LIMITS_CACHE_H_

#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "adaptpool/client.h"
#include "client/cpp/transport/bounds.h"
#include "client/cpp/transport/connection.h"

namespace adaptpool::client {

// The first makes one RPC, and the second retries.
absl::StatusOr<ServerInfo> AskForInfo(const Channel& channel, const Bounds& bounds);
absl::StatusOr<ServerInfo> FetchInfo(Connection& connection, const Bounds& bounds);

// The limits of the target's servers, with the least sizes reported. Safe across threads.
//
// They only steer how jobs are cut up. No job is refused on their word, so stale ones do no harm.
class LimitsCache {
 public:
  explicit LimitsCache(Connection& connection) : connection_(connection) {}

  // Asks a server the first time.
  absl::StatusOr<ServerLimits> Get(const Bounds& bounds);

  // After a call that was made to fit `assumed` proved too large: asks the replicas again, as one
  // may differ or have restarted with other flags. Returns whether a size limit is now lower.
  bool Tighten(const Bounds& bounds, const ServerLimits& assumed);

 private:
  ServerLimits Merge(const ServerLimits& reported);

  Connection& connection_;
  std::mutex mutex_;
  std::optional<ServerLimits> limits_;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_LIMITS_CACHE_H_
