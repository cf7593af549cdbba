#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_METADATA_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_METADATA_H_

#include "absl/status/statusor.h"
#include "adaptpool/client.h"

namespace adaptpool::client {

// Checks `more`, since gRPC aborts on a bad header, and puts it over `merged` with keys in lower
// case. A value may be a secret, so no error shows one.
absl::StatusOr<Metadata> MergeMetadata(Metadata merged, const Metadata& more);

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_METADATA_H_
