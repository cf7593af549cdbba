#ifndef ADAPTPOOL_SERVER_TRANSPORT_LISTENER_H_
#define ADAPTPOOL_SERVER_TRANSPORT_LISTENER_H_

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "server/config/address.h"

namespace adaptpool::server {

// Accepts the connections of one address, on a thread of its own.
//
// gRPC's listener does not say why it cannot listen, is content with some of a name's addresses,
// and takes a Unix socket away from a running server.
class Listener {
 public:
  // Whether a connection's client has yet to send its first request. At `max_connections`, the
  // oldest such connection is closed for a new one. It may be asked after the connection has ended.
  using IsSilent = std::function<bool()>;

  struct Options {
    int max_connections = 0;
    // How long a peer may take none of what is sent to it. gRPC cannot cancel a write that the
    // kernel does not take, so until the connection is closed, the reply and its call both stay.
    std::chrono::milliseconds tcp_timeout = {};
    std::chrono::milliseconds unix_timeout = {};
    // Takes over a connection, which does not block, and closes it in the end.
    std::function<IsSilent(int listener_fd, int fd)> serve;
  };

  // Binds the address. Connections wait until Start.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(Address address);

  // Stops accepting, and removes a Unix socket's file. Open connections go on.
  ~Listener();

  void Start(Options options);

  // With the real port in place of 0.
  const Address& address() const { return address_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Connection {
    // Tells whether the descriptor is still this connection's: its owner closes it unannounced.
    ino_t inode = 0;
    Clock::time_point accepted;
    IsSilent is_silent;
    std::optional<Clock::time_point> full_since;
  };

  absl::Status BindTcp();
  absl::Status BindUnix();
  // Returns an errno, or 0.
  int Bind(const Endpoint& endpoint);

  void Accept(int listener_fd);
  bool MakeRoom();
  // Closes the Unix connections that have been full for too long, and lists the other full ones.
  std::vector<pollfd> CheckFullConnections();
  void Run(const std::stop_token& stop);

  Address address_;
  Options options_;
  std::vector<int> sockets_;
  std::map<int, Connection> connections_;  // By descriptor. Some may have been closed.
  std::jthread thread_;
};

// For a new connection that a library is going to read, and never with MSG_PEEK: it is silent until
// that many bytes have come. If the kernel does not tell, it never is.
Listener::IsSilent SilentUntil(int fd, int bytes);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_LISTENER_H_
