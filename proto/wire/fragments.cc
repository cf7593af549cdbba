#include "proto/wire/fragments.h"

#include <cstring>

namespace adaptpool::wire {

void Fragments::CopyTo(std::byte* out) const {
  for (const Span span : spans()) {
    std::memcpy(out, span.data(), span.size());
    out += span.size();
  }
}

std::string Fragments::ToString() const {
  std::string text(size_, '\0');
  CopyTo(reinterpret_cast<std::byte*>(text.data()));
  return text;
}

Message::Message(const grpc::ByteBuffer& buffer) {
  // Only a buffer that was never filled fails, and that is an empty message.
  if (!buffer.Valid() || !buffer.Dump(&slices_).ok()) return;
  for (const grpc::Slice& slice : slices_) {
    bytes_.Append(std::as_bytes(std::span(slice.begin(), slice.size())));
  }
}

}  // namespace adaptpool::wire
