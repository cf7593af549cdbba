#include "server/transport/tls_credentials.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/telemetry/log.h"
#include "server/transport/grpc_versions.h"

namespace adaptpool::server {

TlsCredentials::TlsCredentials(TlsFiles files, TlsMaterial material)
    : files_(std::move(files)), material_(std::move(material)) {
  grpc_ssl_server_credentials_options* options =
      grpc_ssl_server_credentials_create_options_using_config_fetcher(
          files_.client_ca ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                           : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
          [](void* self, grpc_ssl_server_certificate_config** config) {
            return static_cast<TlsCredentials*>(self)->Fetch(config);
          },
          this);
  credentials_ = WrapCredentials(grpc_ssl_server_credentials_create_with_options(options));
}

grpc_ssl_certificate_config_reload_status TlsCredentials::Fetch(
    grpc_ssl_server_certificate_config** config) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(fetched_, true) && !Reload()) {
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  }
  const grpc_ssl_pem_key_cert_pair pair = {material_.key.c_str(), material_.cert.c_str()};
  // gRPC 1.51 asserts that there are roots, even if it asks clients for no certificate.
  const std::string& roots = files_.client_ca ? material_.client_ca : material_.cert;
  *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

bool TlsCredentials::Reload() {
  absl::StatusOr<TlsMaterial> found = ReadTlsMaterial(files_);
  const bool changed = !found.ok() || *found != material_;
  absl::Status status = found.status();
  if (status.ok() && changed) status = CheckTlsMaterial(*found, files_);

  if (std::exchange(last_reload_, status) != status && !status.ok()) {
    Log(LogLevel::kWarning, absl::StrCat("keeping the old TLS files: ", status.message()));
  }
  if (!status.ok() || !changed) return false;
  material_ = *std::move(found);
  Log(LogLevel::kInfo, "reloaded the TLS files");
  return true;
}

}  // namespace adaptpool::server
