#ifndef ADAPTPOOL_SERVER_UNIX_SOCKETS_H_
#define ADAPTPOOL_SERVER_UNIX_SOCKETS_H_

#include <sys/types.h>

#include <chrono>
#include <map>

namespace adaptpool::server {

// Shuts down the accepted Unix sockets that stay full for several sweeps in a row.
//
// gRPC cannot cancel a write that the kernel does not take: the reply, the call and the connection
// all stay. TCP ends such a connection by its own timeout, but a Unix socket has none, and gRPC
// does not say which socket a call is on.
class UnixSocketSweeper {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr int kSweepsToClose = 4;

  // Watches each full socket for a quarter of a second. Does nothing just after another sweep, so
  // that many stalled calls close a socket no sooner than one does.
  void Sweep(Clock::time_point now);

 private:
  Clock::time_point last_sweep_end_;
  std::map<ino_t, int> sweeps_blocked_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_UNIX_SOCKETS_H_
