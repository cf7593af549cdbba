// What the decoders of all requests share: their errors, and their bounded lists.

#ifndef ADAPTPOOL_PROTO_CODEC_REQUEST_FIELDS_H_
#define ADAPTPOOL_PROTO_CODEC_REQUEST_FIELDS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "proto/codec/limits.h"
#include "proto/codec/reader.h"

namespace adaptpool::wire {

// Names a part of a request, such as "specs[2].regions". The text is only built for an error.
struct Path {
  std::string ToString() const;

  const char* name = "the request";
  int64_t index = -1;
  const Path* parent = nullptr;
};

absl::Status UnknownFieldError(const Path& path, const Field& field);

// INVALID_ARGUMENT if `reader`, which has returned false, stopped short of its end.
absl::Status CheckWellFormed(const Path& path, const Reader& reader);

// Reads the repeated numbers of one message, packed or not, up to kMaxListEntries in all.
class ListReader {
 public:
  absl::Status Append(const Path& path, const Field& field, std::vector<int64_t>& list);
  absl::Status Append(const Path& path, const Field& field, std::vector<double>& list);

  // Counts entries that came as raw bytes.
  absl::Status Count(const Path& path, int64_t entries);

 private:
  template <typename T>
  absl::Status AppendEntries(const Path& path, const Field& field, std::vector<T>& list);

  int64_t entries_left_ = kMaxListEntries;
};

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_REQUEST_FIELDS_H_
