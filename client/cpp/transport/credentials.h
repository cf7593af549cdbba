#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_CREDENTIALS_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_CREDENTIALS_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/client.h"

namespace adaptpool::client {

// The PEM text of the files in TlsOptions. Each is empty if its path is.
struct Credentials {
  std::string ca;
  std::string cert;
  std::string key;

  bool operator==(const Credentials&) const = default;
};

// INVALID_ARGUMENT, naming the file, unless all are readable and well-formed and the key is the
// certificate's.
absl::StatusOr<Credentials> LoadCredentials(const TlsOptions& files);

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_CREDENTIALS_H_
