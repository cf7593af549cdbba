#ifndef ADAPTPOOL_SERVER_CONFIG_FLAGS_H_
#define ADAPTPOOL_SERVER_CONFIG_FLAGS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "server/config/settings.h"

namespace adaptpool::server {

// Takes each setting from its flag, else its ADAPTPOOL_* variable, else its default. An error names
// the flag or variable. Unset means that --help or --version was given, and has been answered.
absl::StatusOr<std::optional<Settings>> ReadSettings(int argc, const char* const* argv);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_CONFIG_FLAGS_H_
