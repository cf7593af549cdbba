#include "proto/codec/parser.h"

#include <utf8_validity.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/spec.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::wire {
namespace {

using google::protobuf::FieldDescriptor;

// The schemas have no fixed-width integers.
WireType WireTypeOf(const FieldDescriptor& field) {
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) return WireType::kFixed64;
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_FLOAT) return WireType::kFixed32;
  return FieldDescriptor::IsTypePackable(field.type()) ? WireType::kVarint : WireType::kDelimited;
}

// How many numbers `field` adds to a list of this `type`.
int64_t EntriesIn(const Field& field, WireType type) {
  if (field.type == type) return 1;
  const Fragments packed = field.content.ToFragments();
  if (type != WireType::kVarint) return std::ssize(packed) / (type == WireType::kFixed64 ? 8 : 4);
  int64_t last_bytes = 0;
  for (const Fragments::Span span : packed.spans()) {
    last_bytes += std::ranges::count_if(span, [](std::byte b) { return b < std::byte{0x80}; });
  }
  return last_bytes;
}

absl::Status MalformedError(const std::string& path) {
  return absl::InvalidArgumentError(path + " is not valid Protobuf");
}

}  // namespace

// Names a part of a message, such as "specs[2].regions". The text is only built for an error.
struct Parser::Path {
  std::string ToString() const {
    if (field == nullptr) return "the request";
    return absl::StrCat(parent->field != nullptr ? parent->ToString() + "." : "", field->name(),
                        index >= 0 ? absl::StrCat("[", index, "]") : "");
  }

  const Path* parent = nullptr;
  const FieldDescriptor* field = nullptr;
  int index = -1;
};

absl::Status Parser::Parse(const Reader& bytes, google::protobuf::Message& message) {
  CopyMessage(bytes, *message.GetDescriptor(), {});
  if (!message.ParseFromString(copy_.framing())) status_.Update(MalformedError("the request"));
  return status_;
}

Fragments Parser::BytesOf(const std::string& field) const {
  size_t index = 0;
  if (field.size() != sizeof index) return {};
  std::memcpy(&index, field.data(), sizeof index);
  return left_in_place_.at(index).ToFragments();
}

absl::Status Parser::CountEntries(const std::string& path, int64_t entries) {
  entries_left_ -= entries;
  if (entries_left_ >= 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      path, " takes the message past its limit of ", kMaxListEntries,
      " entries in values, lengths, regions, spans and other lists; send elements as data, "
      "or split the job"));
}

absl::StatusOr<std::vector<Reader>> Parser::SplitBatch(const Fragments& batch, int number) const {
  std::vector<Reader> items;
  Reader reader(batch);
  for (Field field; reader.ReadField(field);) {
    if (field.number != number || field.type != WireType::kDelimited) {
      ADAPTPOOL_RETURN_IF_ERROR(CheckUnknown(field, {}));
    } else if (std::ssize(items) == kMaxBatchItems) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the batch has more than ", kMaxBatchItems,
                       " requests, the limit for one call; split it"));
    } else {
      items.push_back(field.content);
    }
  }
  if (reader.malformed()) return MalformedError("the batch");
  return items;
}

// The schemas have no recursive types, so this goes only a few calls deep.
void Parser::CopyMessage(Reader reader, const google::protobuf::Descriptor& type,
                         const Path& path) {
  absl::InlinedVector<int, 32> counts(type.field_count());
  for (Field field; reader.ReadField(field);) {
    const FieldDescriptor* known = type.FindFieldByNumber(field.number);
    // After an error only strings are read, so that the reply and the log can give the name.
    if (!status_.ok() && (known == nullptr || known->type() != FieldDescriptor::TYPE_STRING)) {
      continue;
    }
    if (known == nullptr || (field.type != WireTypeOf(*known) &&
                             (field.type != WireType::kDelimited || !known->is_packable()))) {
      if (status_.ok()) status_ = CheckUnknown(field, path);
      continue;
    }
    const bool indexed = known->is_repeated() && !known->is_packable();
    status_.Update(CopyField(field, {&path, known, indexed ? counts[known->index()]++ : -1}));
  }
  if (reader.malformed()) status_.Update(MalformedError(path.ToString()));
}

absl::Status Parser::CopyField(const Field& field, const Path& path) {
  const FieldDescriptor& known = *path.field;
  if (path.index >= 0) {
    const bool inner = path.parent->index >= 0;
    const int64_t limit = inner ? kMaxSpecs * kMaxPooledAxes : kMaxSpecs;
    if (++(inner ? inner_messages_ : outer_messages_) > limit) {
      return absl::ResourceExhaustedError(absl::StrCat(known.name(), " has more than ", limit,
                                                       " entries, the limit for one request"));
    }
  }
  if (known.is_packable()) {
    const int64_t entries = EntriesIn(field, WireTypeOf(known));
    if (entries > entries_left_) return CountEntries(path.ToString(), entries);
    entries_left_ -= entries;
  } else if (known.type() == FieldDescriptor::TYPE_STRING) {
    if (field.content.remaining() > kMaxNameBytes) {
      return absl::ResourceExhaustedError(absl::StrCat(path.ToString(), " has ",
                                                       field.content.remaining(),
                                                       " bytes, but the limit is ", kMaxNameBytes));
    }
    // Protobuf would refuse it too, but with no reason, and with a line in the log.
    if (!utf8_range::IsStructurallyValid(field.content.ToFragments().ToString())) {
      return absl::InvalidArgumentError(path.ToString() + " is not valid UTF-8");
    }
  }

  const bool is_bytes = known.type() == FieldDescriptor::TYPE_BYTES;
  const size_t copied = is_bytes || known.message_type() != nullptr ? 0 : field.whole.remaining();
  if (copy_.framing().size() + left_in_place_.size() * sizeof(Reader) + copied > kMaxParsedBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the message has more than ", kMaxParsedBytes,
                                                     " bytes beside its tensors' data"));
  }
  if (is_bytes) {
    const size_t index[] = {left_in_place_.size()};
    left_in_place_.push_back(field.content);
    copy_.WriteBorrowed(field.number, std::as_bytes(std::span(index)));
  } else if (known.message_type() != nullptr) {
    copy_.WriteNested(field.number,
                      [&] { CopyMessage(field.content, *known.message_type(), path); });
  } else {
    const Fragments whole = field.whole.ToFragments();
    for (const Fragments::Span span : whole.spans()) copy_.Append(span);
  }
  return absl::OkStatus();
}

absl::Status Parser::CheckUnknown(const Field& field, const Path& path) const {
  if (unknown_fields_ == UnknownFields::kSkip) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      path.ToString(), " has an unknown field: number ", field.number, ", wire type ",
      static_cast<int>(field.type), "; the client's .proto may be newer than the server's"));
}

}  // namespace adaptpool::wire
