#include "server/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <list>
#include <memory>
#include <set>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::server {
namespace {

class ProbeSocket {
 public:
  explicit ProbeSocket(int family) : fd_(socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0)) {}
  ProbeSocket(const ProbeSocket&) = delete;
  ProbeSocket& operator=(const ProbeSocket&) = delete;
  ~ProbeSocket() {
    if (fd_ >= 0) close(fd_);
  }

  int fd() const { return fd_; }

 private:
  int fd_;
};

// One of the numeric addresses that a host's name stands for.
struct Endpoint {
  sockaddr_storage storage = {};
  socklen_t size = 0;
  std::string host;
};

absl::StatusOr<std::vector<Endpoint>> LookUp(const Address& address) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first)) {
    return address.CannotListen(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);

  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    char host[NI_MAXHOST] = "";
    getnameinfo(entry->ai_addr, entry->ai_addrlen, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
    if (std::ranges::count(endpoints, std::string(host), &Endpoint::host) > 0) continue;
    Endpoint& endpoint = endpoints.emplace_back(Endpoint{.size = entry->ai_addrlen, .host = host});
    std::memcpy(&endpoint.storage, entry->ai_addr, entry->ai_addrlen);
  }
  return endpoints;
}

absl::Status CannotListenBecauseOf(const Address& address, int error) {
  return address.CannotListen(std::generic_category().message(error));
}

absl::Status ProbeTcp(const Address& address, std::list<ProbeSocket>& held) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints, LookUp(address));
  bool bound = false;
  int error = 0;
  for (const Endpoint& endpoint : endpoints) {
    const int fd = held.emplace_back(endpoint.storage.ss_family).fd();
    const int on = 1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, reinterpret_cast<const sockaddr*>(&endpoint.storage), endpoint.size) == 0 &&
        listen(fd, 0) == 0) {
      bound = true;
      continue;
    }
    error = errno;
    // A machine without IPv6 may still have it in its hosts file, and gRPC reads "[::]" as IPv4.
    if (error == EAFNOSUPPORT && address.host == "::") return absl::OkStatus();
    if (error != EAFNOSUPPORT && error != EADDRNOTAVAIL) {
      return CannotListenBecauseOf(address, error);
    }
  }
  return bound ? absl::OkStatus() : CannotListenBecauseOf(address, error);
}

absl::Status ProbeUnix(const Address& address) {
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.path.copy(name.sun_path, sizeof name.sun_path - 1);
  const auto* generic_name = reinterpret_cast<const sockaddr*>(&name);
  const ProbeSocket probe(AF_UNIX);

  struct stat file = {};
  if (stat(name.sun_path, &file) != 0) {
    if (bind(probe.fd(), generic_name, sizeof name) != 0) {
      return CannotListenBecauseOf(address, errno);
    }
    unlink(name.sun_path);
    return absl::OkStatus();
  }
  if (!S_ISSOCK(file.st_mode)) return address.CannotListen("the file exists, and is not a socket");
  // A socket that refuses connections was left by a server that died. gRPC replaces it.
  if (connect(probe.fd(), generic_name, sizeof name) == 0 || errno == EAGAIN) {
    return CannotListenBecauseOf(address, EADDRINUSE);
  }
  return errno == ECONNREFUSED ? absl::OkStatus() : CannotListenBecauseOf(address, errno);
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  if (text.starts_with("unix:")) {
    text.remove_prefix(std::strlen(text.starts_with("unix:///") ? "unix://" : "unix:"));
    constexpr size_t kMaxPath = sizeof(sockaddr_un::sun_path) - 1;
    if (text.empty() || text.size() > kMaxPath) {
      return absl::InvalidArgumentError(
          absl::StrCat("a socket's path of 1 to ", kMaxPath, " bytes"));
    }
    return Address{.path = std::string(text)};
  }

  absl::Status malformed =
      absl::InvalidArgumentError("HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051, or unix:PATH");
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return malformed;
  std::string_view host = text.substr(0, colon);
  const std::string port_text(text.substr(colon + 1));
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.find_first_of(bracketed ? "[]/, " : "[]/, :") != std::string_view::npos ||
      port_text.empty() || port_text.find_first_not_of("0123456789") != std::string::npos) {
    return malformed;
  }
  int number = 0;
  if (!absl::SimpleAtoi(port_text, &number) || number > 65535) {
    return absl::InvalidArgumentError("a port from 0 to 65535");
  }
  return Address{.host = std::string(host.empty() ? "0.0.0.0" : host), .port = number};
}

std::string Address::ToString() const {
  if (is_unix()) return "unix:" + path;
  const bool ipv6 = host.find(':') != std::string::npos;
  return absl::StrCat(ipv6 ? "[" : "", host, ipv6 ? "]:" : ":", port);
}

absl::Status Address::CannotListen(std::string_view reason) const {
  return absl::FailedPreconditionError(
      absl::StrCat(origin, ": cannot listen at ", ToString(), ": ", std::string(reason)));
}

absl::StatusOr<Address> Resolve(const Address& address) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Endpoint> endpoints, LookUp(address));
  const auto ipv4 = std::ranges::find_if(
      endpoints, [](const Endpoint& endpoint) { return endpoint.storage.ss_family == AF_INET; });
  Address numeric = address;
  numeric.host = (ipv4 != endpoints.end() ? *ipv4 : endpoints.front()).host;
  return numeric;
}

bool IsLocal(const Address& address) {
  if (address.is_unix()) return true;
  const absl::StatusOr<std::vector<Endpoint>> endpoints = LookUp(address);
  return endpoints.ok() && std::ranges::all_of(*endpoints, [](const Endpoint& endpoint) {
           return endpoint.host.starts_with("127.") || endpoint.host == "::1";
         });
}

absl::Status CheckAvailable(std::span<const Address> addresses) {
  std::list<ProbeSocket> held;
  std::set<std::string> paths;
  for (const Address& address : addresses) {
    if (address.is_unix() && !paths.insert(address.path).second) {
      return CannotListenBecauseOf(address, EADDRINUSE);
    }
    absl::Status status = address.is_unix() ? ProbeUnix(address) : ProbeTcp(address, held);
    if (status.ok()) continue;
    // The setting to change may be the earlier one, if this one is an image's default.
    const Address& first = *std::ranges::find(addresses, address.port, &Address::port);
    if (address.port == 0 || &first == &address) return status;
    return {status.code(),
            absl::StrCat(status.message(), " (", first.origin, " has the same port)")};
  }
  return absl::OkStatus();
}

}  // namespace adaptpool::server
