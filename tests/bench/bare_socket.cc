#include "tests/bench/bare_socket.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

namespace adaptpool::bench {
namespace {

constexpr size_t kWriteBytes = size_t{1} << 20;

ssize_t Checked(ssize_t result) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "the bare socket");
  return result;
}

sockaddr_in Loopback(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

// As gRPC does. Accepted sockets inherit it.
int OpenWithoutDelay() {
  const int fd = Checked(socket(AF_INET, SOCK_STREAM, 0));
  const int on = 1;
  Checked(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
  return fd;
}

void Drain(int fd) {
  std::vector<std::byte> buffer(kWriteBytes);
  for (uint64_t left = 0; Checked(recv(fd, &left, sizeof(left), MSG_WAITALL)) > 0;) {
    while (left > 0) {
      const ssize_t count = Checked(read(fd, buffer.data(), std::min(left, kWriteBytes)));
      if (count == 0) return;
      left -= count;
    }
    Checked(write(fd, "", 1));
  }
}

}  // namespace

int StartSocketSink() {
  const int listener = OpenWithoutDelay();
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof(address);
  Checked(bind(listener, reinterpret_cast<sockaddr*>(&address), size));
  Checked(listen(listener, 1));
  Checked(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size));
  std::thread([listener] {
    while (true) {
      const int fd = Checked(accept(listener, nullptr, nullptr));
      Drain(fd);
      close(fd);
    }
  }).detach();
  return ntohs(address.sin_port);
}

SocketSender::SocketSender(int port) : socket_(OpenWithoutDelay()) {
  const sockaddr_in address = Loopback(port);
  Checked(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)));
}

SocketSender::~SocketSender() { close(socket_); }

void SocketSender::Send(std::span<const std::byte> message) const {
  const uint64_t size = message.size();
  Checked(write(socket_, &size, sizeof(size)));
  Write(message);
  char reply = 0;
  Checked(read(socket_, &reply, 1) - 1);
}

std::string SocketSender::Post(const std::string& start, std::span<const std::byte> body) const {
  Write(std::as_bytes(std::span(start)));
  Write(body);
  std::string head(1024, '\0');
  while (head.find("\r\n\r\n") == std::string::npos) {
    Checked(recv(socket_, head.data(), head.size(), MSG_PEEK) - 1);
  }
  head.resize(head.find("\r\n\r\n") + 4);
  Checked(recv(socket_, head.data(), head.size(), MSG_WAITALL));
  const std::string length = "\nContent-Length:";
  std::string reply(std::stoull(head.substr(head.find(length) + length.size())), '\0');
  Checked(recv(socket_, reply.data(), reply.size(), MSG_WAITALL));
  return reply;
}

void SocketSender::Write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    bytes =
        bytes.subspan(Checked(write(socket_, bytes.data(), std::min(bytes.size(), kWriteBytes))));
  }
}

}  // namespace adaptpool::bench
