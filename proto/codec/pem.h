// Reads and checks TLS files. gRPC would only log their faults, and fail each handshake without a
// reason. An error's message continues a sentence that starts with the file's name.

#ifndef ADAPTPOOL_PROTO_CODEC_PEM_H_
#define ADAPTPOOL_PROTO_CODEC_PEM_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace adaptpool::wire {

absl::StatusOr<std::string> ReadPemFile(const std::string& path);

// OK if there is at least one certificate, and none is damaged.
absl::Status CheckCertificates(const std::string& pem);

// OK if `key` is the unencrypted key of the first certificate in `chain`, which is called
// `chain_name`.
absl::Status CheckPrivateKey(const std::string& key, const std::string& chain,
                             const std::string& chain_name);

// Whether the first certificate has.
bool HasExpired(const std::string& chain);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_PEM_H_
