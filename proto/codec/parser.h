#ifndef ADAPTPOOL_PROTO_CODEC_PARSER_H_
#define ADAPTPOOL_PROTO_CODEC_PARSER_H_

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "proto/codec/limits.h"
#include "proto/wire/fragments.h"
#include "proto/wire/reader.h"
#include "proto/wire/writer.h"

namespace adaptpool::wire {

// A request's unknown field might have changed the result. A reply's comes from a newer server.
enum class UnknownFields : uint8_t { kRefuse, kSkip };

// Parses one message of any type with its generated code, but leaves every `bytes` field where it
// arrived: Protobuf sees a copy of the rest, with a short reference in each one's place. Making
// that copy also holds the message to limits.h, before Protobuf allocates anything for it.
class Parser {
 public:
  explicit Parser(UnknownFields unknown_fields, int64_t max_entries = kMaxListEntries)
      : unknown_fields_(unknown_fields), entries_left_(max_entries) {}

  // An error is INVALID_ARGUMENT or RESOURCE_EXHAUSTED. `message` then still has what was readable.
  absl::Status Parse(const Reader& bytes, google::protobuf::Message& message);

  // The content of a `bytes` field of the parsed message.
  Fragments BytesOf(const std::string& field) const;

  // Counts entries that came as raw bytes towards the limit on lists.
  absl::Status CountEntries(const std::string& path, int64_t entries);
  int64_t entries_left() const { return entries_left_; }

  // The entries of a batch's one repeated field, so that each can be parsed, and fail, alone.
  absl::StatusOr<std::vector<Reader>> SplitBatch(const Fragments& batch, int number) const;

 private:
  struct Path;

  void CopyMessage(Reader reader, const google::protobuf::Descriptor& type, const Path& path);
  absl::Status CopyField(const Field& field, const Path& path);
  absl::Status CheckUnknown(const Field& field, const Path& path) const;

  const UnknownFields unknown_fields_;
  int64_t entries_left_;
  // The entries of lists of messages, such as specs, and of such lists inside those, such as spans.
  int64_t outer_messages_ = 0;
  int64_t inner_messages_ = 0;
  Writer copy_;
  std::vector<Reader> left_in_place_;
  absl::Status status_;
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_PARSER_H_
