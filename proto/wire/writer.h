#ifndef ADAPTPOOL_PROTO_WIRE_WRITER_H_
#define ADAPTPOOL_PROTO_WIRE_WRITER_H_

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstddef>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "proto/wire/fragments.h"

namespace adaptpool::wire {

// Joins generated messages and borrowed tensors into one message. Protobuf reads two encodings that
// follow each other as their merger, so each may hold any of the fields.
class Writer {
 public:
  Writer();

  // Adds the fields that `message` has set. Protobuf fails only at 2 GiB, far past limits.h.
  void Write(const google::protobuf::MessageLite& message) {
    std::ignore = message.AppendToString(&framing_);
  }

  // A length-delimited field whose content `write_body()` adds.
  template <typename Body>
  void WriteNested(int number, Body&& write_body) {
    const Mark start = BeginNested(number);
    write_body();
    EndNested(start);
  }

  // A `bytes` field over memory that must live as long as the owner given to Finish.
  void WriteBorrowed(int number, std::span<const std::byte> bytes);

  // Copies bytes that are already encoded.
  void Append(std::span<const std::byte> bytes) {
    framing_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }

  // All that has been written, apart from what is borrowed.
  const std::string& framing() const { return framing_; }

  grpc::ByteBuffer Finish(Owner owner = nullptr) &&;

 private:
  // Borrowed bytes, which belong before framing_[position].
  struct Borrowed {
    size_t position = 0;
    std::span<const std::byte> bytes;
  };

  // Where a nested field's content starts.
  struct Mark {
    size_t position = 0;
    size_t borrowed_count = 0;
    size_t borrowed_bytes = 0;
  };

  Mark BeginNested(int number);
  void EndNested(const Mark& start);

  std::string framing_;
  std::vector<Borrowed> borrowed_;
  size_t borrowed_bytes_ = 0;
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_WIRE_WRITER_H_
