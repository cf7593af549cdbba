#ifndef ADAPTPOOL_SERVER_TRANSPORT_TLS_CREDENTIALS_H_
#define ADAPTPOOL_SERVER_TRANSPORT_TLS_CREDENTIALS_H_

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/config/settings.h"

namespace adaptpool::server {

// The credentials of a gRPC server, which they must outlive. Each handshake reads the files again.
// New contents replace the old only if they are a valid set, so a rotation that is half done
// refuses nobody; gRPC's own file watcher does not promise that.
class TlsCredentials {
 public:
  // The contents of the files at one moment, in PEM.
  struct Material {
    bool operator==(const Material&) const = default;

    std::string cert;
    std::string key;
    std::string client_ca;  // Empty without mutual TLS.
  };

  explicit TlsCredentials(TlsFiles files) : files_(std::move(files)) {}

  // Reads the files for the first time. An error names the flag or variable, and the file.
  absl::Status Start();

  const std::shared_ptr<grpc::ServerCredentials>& get() const { return credentials_; }

  // Reads the files again, and gives the last valid set. Safe across threads.
  Material Reload();

 private:
  grpc_ssl_certificate_config_reload_status Fetch(grpc_ssl_server_certificate_config** config);

  // Takes up the files if each holds what it should, and the key is the certificate's. True if
  // `material_` has changed.
  absl::StatusOr<bool> Load();

  const TlsFiles files_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;

  std::mutex mutex_;
  Material material_;
  Material fetched_;  // What gRPC has.
  absl::Status last_reload_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_TLS_CREDENTIALS_H_
