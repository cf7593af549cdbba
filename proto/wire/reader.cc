#include "proto/wire/reader.h"

#include <algorithm>

namespace adaptpool::wire {
namespace {

constexpr int kMaxVarintBytes = 10;
// Generated parsers refuse a longer tag or length.
constexpr int kMaxVarint32Bytes = 5;

}  // namespace

bool Reader::ReadField(Field& field) {
  if (remaining_ == 0 || malformed_) return false;
  field.whole = *this;
  uint64_t tag = 0;
  const bool has_tag = ReadVarint(kMaxVarint32Bytes, tag);
  field.number = static_cast<int>(static_cast<uint32_t>(tag) >> 3);
  field.type = static_cast<WireType>(tag & 7);
  malformed_ = !has_tag || field.number == 0 || !ReadContent(field);
  field.whole.remaining_ -= remaining_;
  return !malformed_;
}

Fragments Reader::ToFragments() const {
  Fragments fragments;
  for (Reader rest = *this; rest.remaining_ > 0;) fragments.Append(rest.TakeSpan(rest.remaining_));
  return fragments;
}

bool Reader::ReadVarint(int max_bytes, uint64_t& value) {
  value = 0;
  for (int i = 0; i < max_bytes && remaining_ > 0; ++i) {
    const auto byte = static_cast<uint64_t>(TakeSpan(1).front());
    value |= (byte & 0x7f) << (7 * i);
    if (byte < 0x80) return true;
  }
  return false;
}

bool Reader::ReadContent(Field& field) {
  uint64_t size = 0;
  if (field.type == WireType::kVarint) return ReadVarint(kMaxVarintBytes, size);
  if (field.type == WireType::kFixed64 || field.type == WireType::kFixed32) {
    size = field.type == WireType::kFixed64 ? 8 : 4;
  } else if (field.type != WireType::kDelimited || !ReadVarint(kMaxVarint32Bytes, size)) {
    return false;
  }
  if (size > remaining_) return false;
  field.content = *this;
  field.content.remaining_ = size;
  while (size > 0) size -= TakeSpan(size).size();
  return true;
}

Fragments::Span Reader::TakeSpan(size_t limit) {
  if (current_.empty()) current_ = *next_++;
  const Fragments::Span taken = current_.first(std::min(limit, current_.size()));
  current_ = current_.subspan(taken.size());
  remaining_ -= taken.size();
  return taken;
}

}  // namespace adaptpool::wire
