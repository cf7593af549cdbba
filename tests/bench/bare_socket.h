// The floor for sending a tensor: a TCP socket on loopback that does nothing with the bytes.

#ifndef ADAPTPOOL_TESTS_BENCH_BARE_SOCKET_H_
#define ADAPTPOOL_TESTS_BENCH_BARE_SOCKET_H_

#include <cstddef>
#include <span>
#include <string>

namespace adaptpool::bench {

// All of these throw std::system_error.

// Listens on a free port, which it returns, and serves one connection at a time on a thread that
// lasts as long as the process. It reads each message into one reused MiB, and replies with a byte.
int StartSocketSink();

class SocketSender {
 public:
  explicit SocketSender(int port);
  SocketSender(const SocketSender&) = delete;
  SocketSender& operator=(const SocketSender&) = delete;
  ~SocketSender();

  // Writes `message` a MiB at a time, and waits for the reply.
  void Send(std::span<const std::byte> message) const;

  // Writes `body` in the same way, after the `start` of an HTTP request, and gives the reply's
  // body.
  std::string Post(const std::string& start, std::span<const std::byte> body) const;

 private:
  void Write(std::span<const std::byte> bytes) const;

  int socket_;
};

}  // namespace adaptpool::bench

#endif  // ADAPTPOOL_TESTS_BENCH_BARE_SOCKET_H_
