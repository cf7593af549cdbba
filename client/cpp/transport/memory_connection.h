#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_MEMORY_CONNECTION_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_MEMORY_CONNECTION_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/transport/bounds.h"
#include "proto/codec/response.h"
#include "proto/wire/framed_socket.h"

namespace adaptpool::client {

// A connection to `PATH.memory`, for one thread at a time. After an error it is spent.
class MemoryConnection {
 public:
  // `path` is PATH, the socket of gRPC.
  static absl::StatusOr<MemoryConnection> Open(const std::string& path);

  absl::Status Send(std::string_view request, const Bounds& bounds, int descriptor = -1);
  // The next response. One with an error gives that error.
  absl::StatusOr<wire::MemoryResponse> Receive(const Bounds& bounds);

  // False once the server has gone.
  bool is_open() const { return !socket_.PeerHasLeft(); }

 private:
  explicit MemoryConnection(wire::Descriptor socket) : socket_(std::move(socket)) {}

  wire::FramedSocket socket_;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_MEMORY_CONNECTION_H_
