#include "client/cpp/transport/credentials.h"

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "proto/codec/pem.h"

namespace adaptpool::client {
namespace {

absl::Status FileError(const char* role, const std::string& path, const absl::Status& fault) {
  return absl::InvalidArgumentError(
      absl::StrCat("the TLS ", role, " file ", path, " ", fault.message()));
}

absl::StatusOr<std::string> LoadCertificates(const char* role, const std::string& path) {
  absl::StatusOr<std::string> pem = wire::ReadPemFile(path);
  const absl::Status fault = pem.ok() ? wire::CheckCertificates(*pem) : pem.status();
  return fault.ok() ? pem : FileError(role, path, fault);
}

absl::StatusOr<std::string> LoadKey(const TlsOptions& files, const std::string& cert) {
  absl::StatusOr<std::string> pem = wire::ReadPemFile(files.key_file);
  const absl::Status fault =
      pem.ok() ? wire::CheckPrivateKey(*pem, cert, files.cert_file) : pem.status();
  return fault.ok() ? pem : FileError("key", files.key_file, fault);
}

}  // namespace

absl::StatusOr<Credentials> LoadCredentials(const TlsOptions& files) {
  if (files.cert_file.empty() != files.key_file.empty()) {
    return absl::InvalidArgumentError(files.key_file.empty()
                                          ? "a TLS certificate is given without its key"
                                          : "a TLS key is given without its certificate");
  }
  Credentials credentials;
  if (!files.ca_file.empty()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(credentials.ca, LoadCertificates("CA", files.ca_file));
  }
  if (!files.cert_file.empty()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(credentials.cert, LoadCertificates("certificate", files.cert_file));
    ADAPTPOOL_ASSIGN_OR_RETURN(credentials.key, LoadKey(files, credentials.cert));
  }
  return credentials;
}

}  // namespace adaptpool::client
