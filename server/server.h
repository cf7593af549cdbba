#ifndef ADAPTPOOL_SERVER_SERVER_H_
#define ADAPTPOOL_SERVER_SERVER_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/config/settings.h"

namespace adaptpool::server {

// A running server: the pooling service, health and metrics, each on its listeners.
class Server {
 public:
  // Returns once calls are being served. An error names the flag or variable at fault.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Settings& settings);

  virtual ~Server() = default;

  // Turns health to NOT_SERVING, refuses new calls, waits for those in progress, and closes. It
  // cancels what is left after the drain timeout, or once `give_up`, which it polls, is true.
  virtual void Drain(absl::FunctionRef<bool()> give_up) = 0;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SERVER_H_
