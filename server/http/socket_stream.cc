#include "server/http/socket_stream.h"

#include <netdb.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "server/config/units.h"

namespace adaptpool::server {
namespace {

std::string PeerOf(int fd) {
  sockaddr_storage address = {};
  socklen_t size = sizeof address;
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (getpeername(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0) return "";
  if (address.ss_family == AF_UNIX) return "unix:";
  if (getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return "";
  }
  return address.ss_family == AF_INET ? absl::StrCat("ipv4:", host, ":", port)
                                      : absl::StrCat("ipv6:[", host, "]:", port);
}

// An error or a hang-up counts as the event too.
bool AwaitEvent(int fd, int16_t event, std::chrono::milliseconds timeout) {
  pollfd entry = {.fd = fd, .events = event};
  return poll(&entry, 1, static_cast<int>(timeout.count())) > 0;
}

int AtMostOneGib(size_t bytes) { return static_cast<int>(std::min<size_t>(bytes, kGiB)); }

}  // namespace

SocketStream::SocketStream(int fd, std::chrono::milliseconds stall_timeout)
    : fd_(fd), stall_timeout_(stall_timeout), peer_(PeerOf(fd)), stall_timer_(stall_timeout) {}

SocketStream::~SocketStream() { close(fd_); }

absl::Status SocketStream::StartTls(TlsSession session) {
  tls_ = std::move(session);
  SSL_set_fd(tls_.get(), fd_);
  return Transfer(false, [&] { return SSL_accept(tls_.get()); }).status();
}

absl::StatusOr<size_t> SocketStream::ReadSome(std::span<std::byte> room) {
  const int size = AtMostOneGib(room.size());
  return Transfer(false, [&] {
    return tls_ ? SSL_read(tls_.get(), room.data(), size) : recv(fd_, room.data(), size, 0);
  });
}

absl::Status SocketStream::Write(std::span<const std::byte> bytes) {
  const auto attempt = [&] {
    const int size = AtMostOneGib(bytes.size());
    return tls_ ? SSL_write(tls_.get(), bytes.data(), size) : send(fd_, bytes.data(), size, 0);
  };
  while (!bytes.empty()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const size_t count, Transfer(true, attempt));
    bytes = bytes.subspan(count);
  }
  return absl::OkStatus();
}

bool SocketStream::PeerHasClosed() const { return AwaitEvent(fd_, POLLRDHUP, {}); }

void SocketStream::Linger() {
  using std::chrono::milliseconds;
  if (tls_) SSL_shutdown(tls_.get());
  shutdown(fd_, SHUT_WR);
  const Clock::time_point end = Clock::now() + std::min(stall_timeout_, milliseconds(10'000));
  std::vector<std::byte> discarded(32 * kKiB);
  while (true) {
    const auto left = std::chrono::ceil<milliseconds>(end - Clock::now());
    if (left.count() <= 0 || !AwaitEvent(fd_, POLLIN, left)) return;
    if (recv(fd_, discarded.data(), discarded.size(), 0) <= 0) return;
  }
}

absl::StatusOr<size_t> SocketStream::Transfer(bool writing, absl::FunctionRef<int64_t()> attempt) {
  using std::chrono::milliseconds;
  const auto tick = std::clamp(stall_timeout_ / 4, milliseconds(1), milliseconds(1000));
  stall_timer_.Start(Clock::now());
  while (!stall_timer_.Expired(Clock::now())) {
    if (tls_) ERR_clear_error();
    const int64_t result = attempt();
    if (result > 0) {
      stall_timer_.Stop(Clock::now(), result);
      return result;
    }
    const int blocked = writing ? SSL_ERROR_WANT_WRITE : SSL_ERROR_WANT_READ;
    const int error = tls_ ? SSL_get_error(tls_.get(), static_cast<int>(result))
                      : result < 0 && errno == EAGAIN ? blocked
                                                      : SSL_ERROR_SYSCALL;
    if (error == SSL_ERROR_SSL) {
      return absl::InvalidArgumentError(absl::StrCat("TLS failed: ", LastTlsError()));
    }
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
      return absl::CancelledError("the client closed the connection");
    }
    AwaitEvent(fd_, error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, tick);
  }
  return absl::DeadlineExceededError(absl::StrCat(
      "the client stalled: it ", writing ? "did not read the reply" : "did not finish the request",
      ", nor move ", FormatSize(stall_timer_.least_bytes()), ", within --stall-timeout, which is ",
      FormatDuration(stall_timeout_)));
}

}  // namespace adaptpool::server
