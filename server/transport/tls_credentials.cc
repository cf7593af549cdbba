#include "server/transport/tls_credentials.h"

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "proto/codec/pem.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {
namespace {

// Takes ownership of credentials from gRPC's C API.
class CoreCredentials final : public grpc::ServerCredentials {
 public:
  explicit CoreCredentials(grpc_server_credentials* credentials) : ServerCredentials(credentials) {}
};

std::string Describe(const SettingFile& file, std::string_view problem) {
  return absl::StrCat(file.origin, ": ", file.path, " ", problem);
}

absl::Status Blame(const SettingFile& file, const absl::Status& fault) {
  return fault.ok() ? fault : absl::FailedPreconditionError(Describe(file, fault.message()));
}

absl::StatusOr<std::string> ReadPem(const std::optional<SettingFile>& file) {
  if (!file) return "";
  absl::StatusOr<std::string> pem = wire::ReadPemFile(file->path);
  return pem.ok() ? pem : Blame(*file, pem.status());
}

}  // namespace

absl::Status TlsCredentials::Start() {
  ADAPTPOOL_RETURN_IF_ERROR(Load().status());
  grpc_ssl_server_credentials_options* options =
      grpc_ssl_server_credentials_create_options_using_config_fetcher(
          files_.client_ca ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                           : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
          [](void* self, grpc_ssl_server_certificate_config** config) {
            return static_cast<TlsCredentials*>(self)->Fetch(config);
          },
          this);
  credentials_ =
      std::make_shared<CoreCredentials>(grpc_ssl_server_credentials_create_with_options(options));
  return absl::OkStatus();
}

TlsCredentials::Material TlsCredentials::Reload() {
  const std::scoped_lock lock(mutex_);
  const absl::StatusOr<bool> changed = Load();
  if (std::exchange(last_reload_, changed.status()) != changed.status() && !changed.ok()) {
    Log(LogLevel::kWarning, absl::StrCat("keeping the old TLS files: ", last_reload_.message()));
  }
  if (changed.value_or(false)) Log(LogLevel::kInfo, "reloaded the TLS files");
  return material_;
}

grpc_ssl_certificate_config_reload_status TlsCredentials::Fetch(
    grpc_ssl_server_certificate_config** config) {
  Reload();
  const std::scoped_lock lock(mutex_);
  if (fetched_ == material_) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  fetched_ = material_;
  const grpc_ssl_pem_key_cert_pair pair = {material_.key.c_str(), material_.cert.c_str()};
  *config = grpc_ssl_server_certificate_config_create(
      files_.client_ca ? material_.client_ca.c_str() : nullptr, &pair, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

absl::StatusOr<bool> TlsCredentials::Load() {
  Material found;
  ADAPTPOOL_ASSIGN_OR_RETURN(found.cert, ReadPem(files_.cert));
  ADAPTPOOL_ASSIGN_OR_RETURN(found.key, ReadPem(files_.key));
  ADAPTPOOL_ASSIGN_OR_RETURN(found.client_ca, ReadPem(files_.client_ca));
  if (material_ == found && !found.cert.empty()) return false;

  const SettingFile& cert = *files_.cert;
  ADAPTPOOL_RETURN_IF_ERROR(Blame(cert, wire::CheckCertificates(found.cert)));
  const std::string cert_name = absl::StrCat(cert.path, " (", cert.origin, ")");
  ADAPTPOOL_RETURN_IF_ERROR(
      Blame(*files_.key, wire::CheckPrivateKey(found.key, found.cert, cert_name)));
  if (files_.client_ca) {
    ADAPTPOOL_RETURN_IF_ERROR(Blame(*files_.client_ca, wire::CheckCertificates(found.client_ca)));
  }
  if (wire::HasExpired(found.cert)) Log(LogLevel::kWarning, Describe(cert, "has expired"));
  material_ = std::move(found);
  return true;
}

}  // namespace adaptpool::server
