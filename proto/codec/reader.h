#ifndef ADAPTPOOL_PROTO_CODEC_READER_H_
#define ADAPTPOOL_PROTO_CODEC_READER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "proto/codec/fragments.h"
#include "proto/codec/tag.h"

namespace adaptpool::wire {

struct Field;

// A cursor over Protobuf's encoding in fragments, which must outlive it. It is cheap to copy.
//
// It stands in for CodedInputStream, which cannot hand out a `bytes` field that crosses buffers
// without copying it. A read that returns false has met the end or, if `malformed()`, bad bytes.
class Reader {
 public:
  Reader() = default;
  explicit Reader(const Fragments& bytes) : next_(bytes.spans().data()), remaining_(bytes.size()) {}

  size_t remaining() const { return remaining_; }
  bool malformed() const { return malformed_; }

  // Reads a whole field. Groups, which proto3 lacks, count as malformed.
  bool ReadField(Field& field);

  // The entries of a packed field.
  bool ReadVarint(uint64_t& value) { return remaining_ > 0 && Varint(kMaxVarintBytes, value); }
  bool ReadFixed64(uint64_t& value) { return remaining_ > 0 && Fixed(sizeof(uint64_t), value); }

  // The bytes that remain.
  Fragments ToFragments() const;
  std::string ToString() const;

 private:
  // Generated parsers refuse a longer tag or length.
  static constexpr int kMaxVarint32Bytes = 5;

  bool Varint(int max_bytes, uint64_t& value) {
    value = 0;
    for (int i = 0; i < max_bytes && remaining_ > 0; ++i) {
      const uint64_t byte = TakeByte();
      value |= (byte & 0x7f) << (7 * i);
      if (byte < 0x80) return true;
    }
    return Fail();
  }

  uint8_t TakeByte() {
    if (current_.empty()) current_ = *next_++;
    const auto byte = static_cast<uint8_t>(current_.front());
    current_ = current_.subspan(1);
    --remaining_;
    return byte;
  }

  // The next bytes that lie together: at least one, and at most `limit`.
  Fragments::Span TakeSpan(size_t limit);
  bool Fixed(size_t bytes, uint64_t& value);
  bool Payload(Reader& payload);
  bool Fail();

  Fragments::Span current_;  // What is unread of one fragment. It may run past `remaining_`.
  const Fragments::Span* next_ = nullptr;
  size_t remaining_ = 0;
  bool malformed_ = false;
};

struct Field {
  uint32_t tag = 0;
  uint64_t value = 0;  // Of a varint or fixed-width field.
  Reader payload;      // Of a length-delimited field.
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_READER_H_
