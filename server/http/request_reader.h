#ifndef ADAPTPOOL_SERVER_HTTP_REQUEST_READER_H_
#define ADAPTPOOL_SERVER_HTTP_REQUEST_READER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace adaptpool::server {

// All of a request that comes before its body.
struct RequestHead {
  // Empty if there is none. `name` is in lower case.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }

  // The target without its query, and without the scheme and host of an absolute one.
  std::string path() const;

  std::string method;
  std::string target;
  // By their names in lower case. Repeated ones are joined by commas.
  std::map<std::string, std::string> headers;
  // Unset for a body that comes in chunks.
  std::optional<uint64_t> body_bytes;
  bool keep_alive = false;
  bool expects_continue = false;
};

// Splits a connection's bytes into requests. An error is the source's, OUT_OF_RANGE for a head that
// is too long, or else INVALID_ARGUMENT. After one, the reader is spent.
class RequestReader {
 public:
  static constexpr size_t kMaxHeadBytes = 16384;
  // With the trailers. However short, each takes some 200 bytes that no budget counts.
  static constexpr int kMaxHeaders = 128;

  // Waits for at least one byte, and says how many it has stored. The end is an error.
  using Source = std::function<absl::StatusOr<size_t>(std::span<std::byte>)>;

  explicit RequestReader(Source source);
  ~RequestReader();

  // Waits for the first byte of the next request. The one before must have been read whole.
  absl::Status AwaitRequest();
  absl::StatusOr<RequestHead> ReadHead();

  // Stores some of the body in `room`, which must not be empty, and says how much.
  absl::StatusOr<size_t> ReadBody(std::span<std::byte> room);
  bool body_is_read() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_HTTP_REQUEST_READER_H_
