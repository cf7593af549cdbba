#include "client/cpp/transport/metadata.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace adaptpool::client {

absl::StatusOr<Metadata> MergeMetadata(Metadata merged, const Metadata& more) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  for (const auto& [given, value] : more) {
    const std::string key = absl::AsciiStrToLower(given);
    if (key.empty() || !std::ranges::all_of(key, is_allowed)) {
      return absl::InvalidArgumentError("a key of metadata may hold only letters, digits and ._-");
    }
    // gRPC would drop these, or obey them. Its keys for tracing end in -bin.
    if (key.starts_with("grpc-") && !key.ends_with("-bin")) {
      return absl::InvalidArgumentError(absl::StrCat("the metadata ", key, " is gRPC's own"));
    }
    if (!key.ends_with("-bin") && !std::ranges::all_of(value, absl::ascii_isprint)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the metadata ", key, " must be printable ASCII, with no line break"));
    }
    merged[key] = value;
  }
  return merged;
}

}  // namespace adaptpool::client
