#ifndef ADAPTPOOL_PROTO_CODEC_WRITER_H_
#define ADAPTPOOL_PROTO_CODEC_WRITER_H_

#include <grpcpp/support/byte_buffer.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/codec/owner.h"

namespace adaptpool::wire {

// Encodes one message in a single pass, as a little framing of its own between borrowed tensors.
// Every call writes its field, even a default one, except where it says otherwise.
class Writer {
 public:
  Writer();

  void WriteInt(int number, int64_t value);
  void WriteDouble(int number, double value);
  // These write nothing for an empty argument.
  void WriteInts(int number, std::span<const int64_t> values);
  void WriteString(int number, std::string_view text);

  // A length-delimited field whose content `write_body()` adds.
  template <typename Body>
  void WriteNested(int number, Body&& write_body) {
    const Mark start = BeginNested(number);
    write_body();
    EndNested(start);
  }

  // A `bytes` field over memory that must live as long as the owner given to Finish.
  void WriteBorrowed(int number, std::span<const std::byte> bytes);

  // Content for WriteNested: the next entry of a packed list of doubles, or of raw float64 data.
  void AppendDouble(double value);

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

  void AppendVarint(uint64_t value);
  Mark BeginNested(int number);
  void EndNested(const Mark& start);

  std::string framing_;
  std::vector<Borrowed> borrowed_;
  size_t borrowed_bytes_ = 0;
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_WRITER_H_
