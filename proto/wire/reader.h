#ifndef ADAPTPOOL_PROTO_WIRE_READER_H_
#define ADAPTPOOL_PROTO_WIRE_READER_H_

#include <cstddef>
#include <cstdint>

#include "proto/wire/fragments.h"

namespace adaptpool::wire {

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Field;

// Finds where each field lies in a message's fragments, which must outlive it. It is cheap to copy.
//
// It stands in for CodedInputStream, which cannot hand out a `bytes` field that crosses buffers
// without copying it.
class Reader {
 public:
  Reader() = default;
  explicit Reader(const Fragments& bytes) : next_(bytes.spans().data()), remaining_(bytes.size()) {}

  size_t remaining() const { return remaining_; }
  bool malformed() const { return malformed_; }

  // False at the end or, if `malformed()`, at bad bytes. Groups, which proto3 lacks, are bad.
  bool ReadField(Field& field);

  // The bytes that remain.
  Fragments ToFragments() const;

 private:
  bool ReadVarint(int max_bytes, uint64_t& value);
  bool ReadContent(Field& field);
  // The next bytes that lie together: at least one, and at most `limit`.
  Fragments::Span TakeSpan(size_t limit);

  Fragments::Span current_;  // What is unread of one fragment. It may run past `remaining_`.
  const Fragments::Span* next_ = nullptr;
  size_t remaining_ = 0;
  bool malformed_ = false;
};

struct Field {
  int number = 0;
  WireType type = WireType::kVarint;
  Reader whole;    // From the tag on.
  Reader content;  // Of any field but a varint.
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_WIRE_READER_H_
