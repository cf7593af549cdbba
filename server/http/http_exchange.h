#ifndef ADAPTPOOL_SERVER_HTTP_HTTP_EXCHANGE_H_
#define ADAPTPOOL_SERVER_HTTP_HTTP_EXCHANGE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/buffer.h"
#include "server/admission/admission.h"
#include "server/http/request_reader.h"
#include "server/http/socket_stream.h"

namespace adaptpool::server {

struct RequestBody {
  std::span<const std::byte> bytes() const { return memory.span().first(size); }

  Lease reservation;  // First, so that it is given back last.
  Buffer memory;
  size_t size = 0;
  int64_t upload = 0;  // What admission knows a retry by: the stated length, or -1 for chunks.
};

struct HttpReply {
  int64_t body_bytes() const;

  int code = 200;
  // Whole lines. No text from a request may go here.
  std::string headers = "Content-Type: application/json\r\n";
  // The body is `text`, and then these.
  std::string text;
  std::vector<std::span<const std::byte>> borrowed;
};

// One request and its reply, on its connection's thread.
class HttpExchange {
 public:
  using Clock = std::chrono::steady_clock;

  // Reads the request's head. A reply after `reuse_until` is the connection's last.
  HttpExchange(SocketStream& stream, RequestReader& reader, Admission& admission,
               Clock::time_point reuse_until);

  const absl::StatusOr<RequestHead>& head() const { return head_; }
  const SocketStream& stream() const { return stream_; }

  // Reads up to kOpeningBytes, and takes a longer body's bytes from the budget before it reads on.
  // A compressed body, which could unpack to any size, is UNIMPLEMENTED.
  absl::StatusOr<RequestBody> ReadBody();

  // `reserved_bytes` is how much of the budget the reply holds.
  absl::Status Send(const HttpReply& reply, int64_t reserved_bytes = 0);

  // Whether another request may follow the reply.
  bool keeps_alive() const { return keeps_alive_; }

 private:
  absl::Status MakeRoom(int64_t capacity, RequestBody& body);

  SocketStream& stream_;
  RequestReader& reader_;
  Admission& admission_;
  const Clock::time_point reuse_until_;
  const absl::StatusOr<RequestHead> head_;
  bool keeps_alive_ = false;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_HTTP_HTTP_EXCHANGE_H_
