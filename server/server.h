#ifndef ADAPTPOOL_SERVER_SERVER_H_
#define ADAPTPOOL_SERVER_SERVER_H_

#include "absl/status/status.h"
#include "server/config/settings.h"

namespace adaptpool::server {

// Serves pooling, health and metrics, each on its listeners, until a signal; then drains, and ends
// the process. It returns only if it cannot start, with an error that names the flag or variable.
absl::Status RunServer(const Settings& settings);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SERVER_H_
