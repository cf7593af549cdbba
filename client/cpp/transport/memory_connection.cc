#include "client/cpp/transport/memory_connection.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <vector>

#include "adaptpool/status_macros.h"
#include "proto/codec/limits.h"

namespace adaptpool::client {

absl::StatusOr<MemoryConnection> MemoryConnection::Open(const std::string& path) {
  const std::string memory_path = path + ".memory";
  sockaddr_un name = {.sun_family = AF_UNIX};
  wire::Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (memory_path.copy(name.sun_path, sizeof name.sun_path - 1) != memory_path.size() ||
      connect(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    return absl::UnavailableError("cannot connect to " + memory_path);
  }
  // PATH may be a tunnel's or a proxy's, in a folder where anyone can listen beside it.
  ucred peer = {};
  socklen_t size = sizeof peer;
  struct stat file = {};
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      stat(path.c_str(), &file) != 0 || peer.uid != file.st_uid) {
    return absl::UnavailableError("another user listens on " + memory_path);
  }
  return MemoryConnection(std::move(socket));
}

absl::Status MemoryConnection::Send(std::string_view request, const Bounds& bounds,
                                    int descriptor) {
  ADAPTPOOL_RETURN_IF_ERROR(bounds.status());
  const std::stop_callback on_stop(bounds.stop, [this] { socket_.Shutdown(); });
  return socket_.Send(request, bounds.deadline, descriptor);
}

absl::StatusOr<wire::MemoryResponse> MemoryConnection::Receive(const Bounds& bounds) {
  const std::stop_callback on_stop(bounds.stop, [this] { socket_.Shutdown(); });
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t length, socket_.ReceiveLength(bounds.deadline));
  if (length > wire::kMaxParsedBytes) return absl::InternalError("the server's reply is too long");
  std::vector<std::byte> bytes(length);
  ADAPTPOOL_RETURN_IF_ERROR(socket_.Receive(bytes, bounds.deadline));
  ADAPTPOOL_ASSIGN_OR_RETURN(wire::MemoryResponse response,
                             wire::DecodeMemoryResponse(wire::Fragments(bytes)));
  ADAPTPOOL_RETURN_IF_ERROR(response.status);
  return response;
}

}  // namespace adaptpool::client
