#ifndef ADAPTPOOL_TESTS_PROTO_CODEC_MESSAGE_BYTES_H_
#define ADAPTPOOL_TESTS_PROTO_CODEC_MESSAGE_BYTES_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "proto/wire/fragments.h"

namespace adaptpool::test {

// A copy of some bytes in many allocations, so that a sanitizer sees a read past any of them.
class Scattered {
 public:
  Scattered(const std::string& bytes, size_t fragment_bytes) {
    for (auto rest = std::as_bytes(std::span(bytes)); !rest.empty();) {
      const auto piece = rest.first(std::min(fragment_bytes, rest.size()));
      fragments_.Append(pieces_.emplace_back(piece.begin(), piece.end()));
      rest = rest.subspan(piece.size());
    }
  }

  const wire::Fragments& fragments() const { return fragments_; }

 private:
  std::vector<std::vector<std::byte>> pieces_;
  wire::Fragments fragments_;
};

inline std::string Join(const wire::Fragments& fragments) { return fragments.ToString(); }

inline std::string Join(const grpc::ByteBuffer& buffer) {
  return Join(wire::Message(buffer).bytes());
}

}  // namespace adaptpool::test

#endif  // ADAPTPOOL_TESTS_PROTO_CODEC_MESSAGE_BYTES_H_
