// The bytes of a message, left where the transport or the sender put them.

#ifndef ADAPTPOOL_PROTO_WIRE_FRAGMENTS_H_
#define ADAPTPOOL_PROTO_WIRE_FRAGMENTS_H_

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace adaptpool::wire {

// Whatever keeps the tensors of an outgoing message alive. An encoded message points at their
// memory, which must not change, and holds a copy of the owner until gRPC drops its last slice.
// That happens on any thread, perhaps under gRPC's locks, and may be after the call has ended.
using Owner = std::shared_ptr<const void>;

// A run of borrowed bytes that may lie in several places, at any alignment. No span is empty.
class Fragments {
 public:
  using Span = std::span<const std::byte>;

  Fragments() = default;
  explicit Fragments(Span bytes) { Append(bytes); }

  void Append(Span bytes) {
    if (bytes.empty()) return;
    if (empty()) {
      first_ = bytes;
    } else {
      if (contiguous()) several_.push_back(first_);
      several_.push_back(bytes);
    }
    size_ += bytes.size();
  }

  std::span<const Span> spans() const {
    return contiguous() ? std::span(&first_, empty() ? 0 : 1) : std::span(several_);
  }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // All of the bytes are `front()` if they are `contiguous()`.
  bool contiguous() const { return several_.empty(); }
  Span front() const { return first_; }

  // `out` has room for size() bytes.
  void CopyTo(std::byte* out) const;
  std::string ToString() const;

 private:
  Span first_;
  std::vector<Span> several_;  // All of the spans, unless there is only one.
  size_t size_ = 0;
};

// Keeps a received message's slices alive. What is decoded from `bytes()` points into them, and
// stays valid when the message is moved.
class Message {
 public:
  Message() = default;
  // Shares the buffer's slices; the buffer itself may then be cleared or reused.
  explicit Message(const grpc::ByteBuffer& buffer);

  Message(Message&&) = default;
  Message& operator=(Message&&) = default;

  const Fragments& bytes() const { return bytes_; }

 private:
  std::vector<grpc::Slice> slices_;
  Fragments bytes_;
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_WIRE_FRAGMENTS_H_
