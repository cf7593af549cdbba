// The vocabulary of Protobuf's encoding.

#ifndef ADAPTPOOL_PROTO_CODEC_TAG_H_
#define ADAPTPOOL_PROTO_CODEC_TAG_H_

#include <bit>
#include <cstdint>

namespace adaptpool::wire {

static_assert(std::endian::native == std::endian::little,
              "tensors and fixed-width fields go on the wire as they lie in memory");

inline constexpr int kMaxVarintBytes = 10;

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint32_t MakeTag(int number, WireType type) {
  return static_cast<uint32_t>(number) << 3 | static_cast<uint32_t>(type);
}
constexpr uint32_t VarintTag(int number) { return MakeTag(number, WireType::kVarint); }
constexpr uint32_t Fixed64Tag(int number) { return MakeTag(number, WireType::kFixed64); }
constexpr uint32_t DelimitedTag(int number) { return MakeTag(number, WireType::kDelimited); }

constexpr uint32_t NumberOf(uint32_t tag) { return tag >> 3; }
constexpr WireType TypeOf(uint32_t tag) { return static_cast<WireType>(tag & 7); }

constexpr int VarintBytes(uint64_t value) {
  return (static_cast<int>(std::bit_width(value | 1)) + 6) / 7;
}

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_TAG_H_
