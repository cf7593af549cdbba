#include "server/transport/tls_material.h"

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "proto/codec/pem.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {
namespace {

std::string Describe(const SettingFile& file, absl::string_view problem) {
  return absl::StrCat(file.origin, ": ", file.path, " ", problem);
}

absl::Status Blame(const SettingFile& file, const absl::Status& fault) {
  return fault.ok() ? fault : absl::FailedPreconditionError(Describe(file, fault.message()));
}

absl::StatusOr<std::string> ReadPem(const SettingFile& file) {
  absl::StatusOr<std::string> pem = wire::ReadPemFile(file.path);
  return pem.ok() ? pem : Blame(file, pem.status());
}

}  // namespace

absl::StatusOr<TlsMaterial> ReadTlsMaterial(const TlsFiles& files) {
  TlsMaterial material;
  ADAPTPOOL_ASSIGN_OR_RETURN(material.cert, ReadPem(*files.cert));
  ADAPTPOOL_ASSIGN_OR_RETURN(material.key, ReadPem(*files.key));
  if (files.client_ca) {
    ADAPTPOOL_ASSIGN_OR_RETURN(material.client_ca, ReadPem(*files.client_ca));
  }
  return material;
}

absl::Status CheckTlsMaterial(const TlsMaterial& material, const TlsFiles& files) {
  ADAPTPOOL_RETURN_IF_ERROR(Blame(*files.cert, wire::CheckCertificates(material.cert)));
  const std::string cert_name = absl::StrCat(files.cert->path, " (", files.cert->origin, ")");
  ADAPTPOOL_RETURN_IF_ERROR(
      Blame(*files.key, wire::CheckPrivateKey(material.key, material.cert, cert_name)));
  if (files.client_ca) {
    ADAPTPOOL_RETURN_IF_ERROR(Blame(*files.client_ca, wire::CheckCertificates(material.client_ca)));
  }
  if (wire::HasExpired(material.cert))
    Log(LogLevel::kWarning, Describe(*files.cert, "has expired"));
  return absl::OkStatus();
}

}  // namespace adaptpool::server
