// The flags that say where the work is done.

#ifndef ADAPTPOOL_CLIENT_CLI_FLAGS_SERVER_FLAGS_H_
#define ADAPTPOOL_CLIENT_CLI_FLAGS_SERVER_FLAGS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/client.h"
#include "client/cli/backend.h"

namespace adaptpool::cli {

struct ServerFlags {
  std::optional<std::string> server;
  std::optional<std::string> timeout;
  std::optional<std::string> retry_for;
  std::optional<std::string> tls_ca;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  std::vector<std::string> metadata;
  std::vector<std::string> sources;
};

// Neither function connects, and an error is wrong usage.

// Without --server, a client of $ADAPTPOOL_SERVER or else of the default address.
absl::StatusOr<Client> ClientFromFlags(const ServerFlags& flags);

// Without --server, the engine in this process, whatever the environment says.
absl::StatusOr<std::unique_ptr<Backend>> BackendFromFlags(const ServerFlags& flags,
                                                          std::optional<int> threads);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_FLAGS_SERVER_FLAGS_H_
