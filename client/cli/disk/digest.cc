#include "client/cli/disk/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "absl/strings/str_format.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::cli {
namespace {

std::string HexDigits(XXH128_hash_t hash) {
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

}  // namespace

std::string DigestOfText(const std::string& text) {
  return HexDigits(XXH3_128bits(text.data(), text.size()));
}

absl::StatusOr<std::string> DigestOfContent(ByteSource& source) {
  XXH3_state_t state = {};
  XXH3_128bits_reset(&state);
  ADAPTPOOL_RETURN_IF_ERROR(ForEachChunk(source, [&](int64_t, std::span<const std::byte> chunk) {
    XXH3_128bits_update(&state, chunk.data(), chunk.size());
    return absl::OkStatus();
  }));
  return HexDigits(XXH3_128bits_digest(&state));
}

}  // namespace adaptpool::cli
