#include "proto/codec/request_fields.h"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/tensor.h"

namespace adaptpool::wire {

std::string Path::ToString() const {
  std::string text = parent != nullptr ? absl::StrCat(parent->ToString(), ".", name) : name;
  if (index >= 0) absl::StrAppend(&text, "[", index, "]");
  return text;
}

absl::Status UnknownFieldError(const Path& path, const Field& field) {
  return absl::InvalidArgumentError(
      absl::StrCat(path.ToString(), " has an unknown field: number ", NumberOf(field.tag),
                   ", wire type ", static_cast<int>(TypeOf(field.tag)),
                   "; the client's pooling.proto may be newer than the server's"));
}

absl::Status CheckWellFormed(const Path& path, const Reader& reader) {
  if (!reader.malformed()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(path.ToString(), " is not valid Protobuf"));
}

template <typename T>
absl::Status ListReader::AppendEntries(const Path& path, const Field& field, std::vector<T>& list) {
  if (TypeOf(field.tag) != WireType::kDelimited) {
    ADAPTPOOL_RETURN_IF_ERROR(Count(path, 1));
    list.push_back(std::bit_cast<T>(field.value));
    return absl::OkStatus();
  }
  Reader packed = field.payload;
  list.reserve(std::min<size_t>(packed.remaining(), kMaxRank));
  uint64_t bits = 0;
  while (std::is_integral_v<T> ? packed.ReadVarint(bits) : packed.ReadFixed64(bits)) {
    ADAPTPOOL_RETURN_IF_ERROR(Count(path, 1));
    list.push_back(std::bit_cast<T>(bits));
  }
  return CheckWellFormed(path, packed);
}

absl::Status ListReader::Append(const Path& path, const Field& field, std::vector<int64_t>& list) {
  return AppendEntries(path, field, list);
}

absl::Status ListReader::Append(const Path& path, const Field& field, std::vector<double>& list) {
  return AppendEntries(path, field, list);
}

absl::Status ListReader::Count(const Path& path, int64_t entries) {
  if (entries > entries_left_) {
    return absl::ResourceExhaustedError(
        absl::StrCat(path.ToString(), " takes the message past its limit of ", kMaxListEntries,
                     " entries in values, lengths, regions and other lists; send elements as "
                     "data, or split the job"));
  }
  entries_left_ -= entries;
  return absl::OkStatus();
}

}  // namespace adaptpool::wire
