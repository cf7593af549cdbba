#include "server/transport/listener.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "adaptpool/status_macros.h"
#include "proto/wire/framed_socket.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {
namespace {

// Between two looks at the Unix connections, and between two tries while descriptors are short.
constexpr std::chrono::milliseconds kListenerTick(250);

void SetOption(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

// Of the level SOL_SOCKET. 0 if the socket has no such option.
int GetOption(int fd, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(fd, SOL_SOCKET, name, &value, &size);
  return value;
}

// 0 if the descriptor is not open.
ino_t InodeOf(int fd) {
  struct stat file = {};
  return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

// Ends a connection that its owner may close at any moment. False if it already has.
bool HangUp(int fd, ino_t inode) {
  // A copy, since the original's number may be reused meanwhile.
  const wire::Descriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  return InodeOf(copy.get()) == inode && shutdown(copy.get(), SHUT_RDWR) == 0;
}

absl::Status ListenStatus(const Address& address, int error) {
  if (error == 0) return absl::OkStatus();
  return address.CannotListen(std::generic_category().message(error));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(Address address) {
  auto listener = std::make_unique<Listener>();
  listener->address_ = std::move(address);
  ADAPTPOOL_RETURN_IF_ERROR(listener->address_.is_unix() ? listener->BindUnix()
                                                         : listener->BindTcp());
  return listener;
}

Listener::~Listener() {
  if (address_.is_unix() && !sockets_.empty()) unlink(address_.path.c_str());
  thread_.request_stop();
  for (const int fd : sockets_) shutdown(fd, SHUT_RDWR);  // Wakes the thread.
  thread_ = {};
  for (const int fd : sockets_) close(fd);
}

void Listener::Start(Options options) {
  options_ = std::move(options);
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

absl::Status Listener::BindTcp() {
  // Either wildcard stands for both families, as in gRPC. One IPv6 socket serves them, if it can.
  const bool wildcard = address_.host == "0.0.0.0" || address_.host == "::";
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Endpoint> endpoints,
                             LookUp(wildcard ? Address{.host = "::"} : address_));
  if (wildcard) endpoints.push_back(LookUp({.host = "0.0.0.0"})->front());
  int error = 0;
  for (Endpoint& endpoint : endpoints) {
    // The port has the same place in both families.
    in_port_t& port = reinterpret_cast<sockaddr_in&>(endpoint.storage).sin_port;
    port = htons(static_cast<in_port_t>(address_.port));
    error = Bind(endpoint);
    // A machine without IPv6 may still have it in its hosts file.
    if (error == EAFNOSUPPORT || error == EADDRNOTAVAIL) continue;
    ADAPTPOOL_RETURN_IF_ERROR(ListenStatus(address_, error));
    getsockname(sockets_.back(), reinterpret_cast<sockaddr*>(&endpoint.storage), &endpoint.size);
    address_.port = ntohs(port);
    if (wildcard) break;
  }
  return ListenStatus(address_, sockets_.empty() ? error : 0);
}

absl::Status Listener::BindUnix() {
  Endpoint endpoint = {.size = sizeof(sockaddr_un)};
  auto& name = reinterpret_cast<sockaddr_un&>(endpoint.storage);
  name.sun_family = AF_UNIX;
  address_.path.copy(name.sun_path, sizeof name.sun_path - 1);

  if (struct stat file = {}; stat(name.sun_path, &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) {
      return address_.CannotListen("the file exists, and is not a socket");
    }
    const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    const int error =
        connect(probe, reinterpret_cast<sockaddr*>(&name), sizeof name) == 0 ? 0 : errno;
    close(probe);
    // A socket that refuses connections was left by a server that died.
    if (error != ECONNREFUSED) {
      return ListenStatus(address_, error == 0 || error == EAGAIN ? EADDRINUSE : error);
    }
    unlink(name.sun_path);
  }
  return ListenStatus(address_, Bind(endpoint));
}

int Listener::Bind(const Endpoint& endpoint) {
  const int fd = socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return errno;
  SetOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(fd, reinterpret_cast<const sockaddr*>(&endpoint.storage), endpoint.size) != 0 ||
      listen(fd, SOMAXCONN) != 0) {
    const int error = errno;
    close(fd);
    return error;
  }
  sockets_.push_back(fd);
  return 0;
}

void Listener::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::vector<pollfd> watched = CheckFullConnections();
    for (const int fd : sockets_) watched.push_back({.fd = fd, .events = POLLIN});
    // Waiting on a full connection sees it drain, even if gRPC fills it again at once.
    poll(watched.data(), watched.size(), kListenerTick.count());
    for (const pollfd& entry : watched) {
      if (entry.revents == 0 || stop.stop_requested()) continue;
      if (entry.events == POLLIN) {
        Accept(entry.fd);
      } else if (const auto drained = connections_.find(entry.fd); drained != connections_.end()) {
        drained->second.full_since.reset();
      }
    }
  }
}

void Listener::Accept(int listener_fd) {
  const int fd = accept4(listener_fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    Log(LogLevel::kWarning, "cannot accept a connection now, and will try again: " +
                                std::generic_category().message(errno));
    return std::this_thread::sleep_for(kListenerTick);
  }
  if (!MakeRoom()) {
    close(fd);
    return;
  }
  SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(options_.tcp_timeout.count()));
  const ino_t inode = InodeOf(fd);
  connections_[fd] = {inode, Clock::now(), options_.serve(listener_fd, fd), std::nullopt};
}

bool Listener::MakeRoom() {
  if (std::ssize(connections_) < options_.max_connections) return true;
  std::erase_if(connections_,
                [](const auto& entry) { return InodeOf(entry.first) != entry.second.inode; });
  if (std::ssize(connections_) < options_.max_connections) return true;

  auto oldest = connections_.end();
  for (auto entry = connections_.begin(); entry != connections_.end(); ++entry) {
    if (oldest != connections_.end() && oldest->second.accepted < entry->second.accepted) continue;
    if (entry->second.is_silent()) oldest = entry;
  }
  if (oldest == connections_.end()) return false;
  HangUp(oldest->first, oldest->second.inode);
  connections_.erase(oldest);
  return true;
}

std::vector<pollfd> Listener::CheckFullConnections() {
  std::vector<pollfd> full;
  if (!address_.is_unix()) return full;
  for (auto& [fd, connection] : connections_) {
    pollfd entry = {.fd = fd, .events = POLLOUT};
    if (poll(&entry, 1, 0) != 0 || InodeOf(fd) != connection.inode) {
      connection.full_since.reset();
      continue;
    }
    if (!connection.full_since) connection.full_since = Clock::now();
    if (Clock::now() < *connection.full_since + options_.unix_timeout) {
      full.push_back(entry);
      continue;
    }
    if (HangUp(fd, connection.inode)) {
      Log(LogLevel::kWarning, "closed a Unix connection whose client has stopped reading");
    }
  }
  return full;
}

Listener::IsSilent SilentUntil(int fd, int bytes) {
  if (GetOption(fd, SO_DOMAIN) == AF_UNIX) {
    // Such a socket keeps no count, but each read lowers its offset for peeks, down to 0.
    SetOption(fd, SOL_SOCKET, SO_PEEK_OFF, bytes);
    return [fd] {
      int unread = 0;
      ioctl(fd, FIONREAD, &unread);
      return GetOption(fd, SO_PEEK_OFF) > unread;
    };
  }
  return [fd, bytes] {
    tcp_info info = {.tcpi_bytes_received = UINT64_MAX};
    socklen_t size = sizeof info;
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
    return std::cmp_less(info.tcpi_bytes_received, bytes);
  };
}

}  // namespace adaptpool::server
