#ifndef ADAPTPOOL_SERVER_TRANSPORT_TLS_CREDENTIALS_H_
#define ADAPTPOOL_SERVER_TRANSPORT_TLS_CREDENTIALS_H_

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>

#include "absl/status/status.h"
#include "server/config/settings.h"
#include "server/transport/tls_material.h"

namespace adaptpool::server {

// The credentials of a gRPC server, which they must outlive. Each handshake reads the files again.
// New contents replace the old only if they pass CheckTlsMaterial, so a rotation that is half done
// refuses nobody; gRPC's own file watcher does not promise that.
class TlsCredentials {
 public:
  // `material` has been checked.
  TlsCredentials(TlsFiles files, TlsMaterial material);

  const std::shared_ptr<grpc::ServerCredentials>& get() const { return credentials_; }

 private:
  grpc_ssl_certificate_config_reload_status Fetch(grpc_ssl_server_certificate_config** config);

  // Whether `material_` has changed.
  bool Reload();

  const TlsFiles files_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;

  std::mutex mutex_;
  TlsMaterial material_;
  bool fetched_ = false;
  absl::Status last_reload_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_TLS_CREDENTIALS_H_
