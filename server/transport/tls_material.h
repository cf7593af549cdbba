#ifndef ADAPTPOOL_SERVER_TRANSPORT_TLS_MATERIAL_H_
#define ADAPTPOOL_SERVER_TRANSPORT_TLS_MATERIAL_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/config/settings.h"

namespace adaptpool::server {

// The contents of the TLS files at one moment, in PEM.
struct TlsMaterial {
  bool operator==(const TlsMaterial&) const = default;

  std::string cert;
  std::string key;
  std::string client_ca;  // Empty without mutual TLS.
};

// Errors of both name the flag or variable, and the file.
absl::StatusOr<TlsMaterial> ReadTlsMaterial(const TlsFiles& files);

// Checks that each file holds what it should, and that the key is the certificate's.
absl::Status CheckTlsMaterial(const TlsMaterial& material, const TlsFiles& files);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_TLS_MATERIAL_H_
