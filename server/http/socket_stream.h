#ifndef ADAPTPOOL_SERVER_HTTP_SOCKET_STREAM_H_
#define ADAPTPOOL_SERVER_HTTP_SOCKET_STREAM_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/admission/stall_timer.h"
#include "server/http/tls_sessions.h"

namespace adaptpool::server {

// A connection's bytes, in plaintext or TLS, for one thread that waits for them. A client that has
// gone is CANCELLED, and one that is too slow DEADLINE_EXCEEDED.
class SocketStream {
 public:
  // Takes over `fd`, which does not block.
  SocketStream(int fd, std::chrono::milliseconds stall_timeout);
  SocketStream(const SocketStream&) = delete;
  SocketStream& operator=(const SocketStream&) = delete;
  ~SocketStream();

  absl::Status StartTls(TlsSession session);

  absl::StatusOr<size_t> ReadSome(std::span<std::byte> room);
  absl::Status Write(std::span<const std::byte> bytes);

  // Starts the client's time afresh. The bytes of the budget that it holds set its least rate.
  void ResetStallTimer(int64_t reserved_bytes = 0) {
    stall_timer_.SetReserved(reserved_bytes);
    stall_timer_.Reset();
  }

  bool PeerHasClosed() const;
  // As gRPC writes it, such as "ipv4:127.0.0.1:40000".
  const std::string& peer() const { return peer_; }

  // Ends the sending, and for a while discards what still arrives. Closing at once would reset the
  // connection, and a client that is still sending would never read its reply.
  void Linger();

 private:
  using Clock = StallTimer::Clock;

  // Repeats `attempt`, a call of the socket's or OpenSSL's, until it moves some bytes.
  absl::StatusOr<size_t> Transfer(bool writing, absl::FunctionRef<int64_t()> attempt);

  const int fd_;
  const std::chrono::milliseconds stall_timeout_;
  const std::string peer_;
  StallTimer stall_timer_;
  TlsSession tls_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_HTTP_SOCKET_STREAM_H_
