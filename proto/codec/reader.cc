#include "proto/codec/reader.h"

#include <algorithm>

namespace adaptpool::wire {

bool Reader::ReadField(Field& field) {
  uint64_t tag = 0;
  if (remaining_ == 0 || !Varint(kMaxVarint32Bytes, tag)) return false;
  field.tag = static_cast<uint32_t>(tag);
  if (NumberOf(field.tag) == 0) return Fail();
  switch (TypeOf(field.tag)) {
    case WireType::kVarint:
      return Varint(kMaxVarintBytes, field.value);
    case WireType::kFixed64:
      return Fixed(sizeof(uint64_t), field.value);
    case WireType::kFixed32:
      return Fixed(sizeof(uint32_t), field.value);
    case WireType::kDelimited:
      return Payload(field.payload);
  }
  return Fail();
}

Fragments Reader::ToFragments() const {
  Fragments fragments;
  for (Reader rest = *this; rest.remaining_ > 0;) fragments.Append(rest.TakeSpan(rest.remaining_));
  return fragments;
}

std::string Reader::ToString() const {
  std::string text(remaining_, '\0');
  ToFragments().CopyTo(reinterpret_cast<std::byte*>(text.data()));
  return text;
}

Fragments::Span Reader::TakeSpan(size_t limit) {
  if (current_.empty()) current_ = *next_++;
  const Fragments::Span taken = current_.first(std::min(limit, current_.size()));
  current_ = current_.subspan(taken.size());
  remaining_ -= taken.size();
  return taken;
}

bool Reader::Fixed(size_t bytes, uint64_t& value) {
  if (bytes > remaining_) return Fail();
  value = 0;
  for (size_t i = 0; i < bytes; ++i) value |= uint64_t{TakeByte()} << (8 * i);
  return true;
}

bool Reader::Payload(Reader& payload) {
  uint64_t size = 0;
  if (!Varint(kMaxVarint32Bytes, size) || size > remaining_) return Fail();
  payload = *this;
  payload.remaining_ = size;
  while (size > 0) size -= TakeSpan(size).size();
  return true;
}

bool Reader::Fail() {
  malformed_ = true;
  remaining_ = 0;
  return false;
}

}  // namespace adaptpool::wire
