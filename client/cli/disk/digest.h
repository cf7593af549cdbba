// XXH3's 128-bit hash, as 32 hexadecimal digits. Records store it, so it must never change.

#ifndef ADAPTPOOL_CLIENT_CLI_DISK_DIGEST_H_
#define ADAPTPOOL_CLIENT_CLI_DISK_DIGEST_H_

#include <string>

#include "absl/status/statusor.h"
#include "formats/bytes.h"

namespace adaptpool::cli {

std::string DigestOfText(const std::string& text);
absl::StatusOr<std::string> DigestOfContent(ByteSource& source);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_DISK_DIGEST_H_
