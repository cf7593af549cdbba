// Protobuf's strings must be UTF-8.

#ifndef ADAPTPOOL_PROTO_WIRE_UTF8_H_
#define ADAPTPOOL_PROTO_WIRE_UTF8_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace adaptpool::wire {

// The characters of `text` that fit in `max_bytes`, with '?' for each byte that is not UTF-8.
std::string ToUtf8(std::string_view text, size_t max_bytes);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_WIRE_UTF8_H_
