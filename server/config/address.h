#ifndef ADAPTPOOL_SERVER_CONFIG_ADDRESS_H_
#define ADAPTPOOL_SERVER_CONFIG_ADDRESS_H_

#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace adaptpool::server {

// Somewhere to listen: a host and a port, or the path of a Unix socket.
struct Address {
  // Reads "HOST:PORT", "[IPV6]:PORT", ":PORT" (all interfaces) or "unix:PATH". An error's message
  // says what was expected.
  static absl::StatusOr<Address> Parse(std::string_view text);

  bool is_unix() const { return !path.empty(); }
  std::string ToString() const;
  // The socket PATH.memory of a Unix address. Unset for any other, or if its path is too long.
  std::optional<Address> ForSharedMemory() const;

  // The error for an address that cannot be used, which names its origin.
  absl::Status CannotListen(std::string_view reason) const;

  std::string host;  // Without brackets.
  int port = 0;
  std::string path;
  // The flag or variable that gave this address.
  std::string origin;
};

// One of the numeric addresses that a host's name stands for.
struct Endpoint {
  sockaddr_storage storage = {};
  socklen_t size = 0;
  std::string host;
};

absl::StatusOr<std::vector<Endpoint>> LookUp(const Address& address);

// Whether only this machine can reach the address.
bool IsLocal(const Address& address);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_CONFIG_ADDRESS_H_
