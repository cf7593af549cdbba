#include "server/config/address.h"

#include <netdb.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::server {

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

std::optional<Address> Address::ForSharedMemory() const {
  Address memory = {.path = path + ".memory", .origin = origin};
  if (!is_unix() || memory.path.size() >= sizeof(sockaddr_un::sun_path)) return std::nullopt;
  return memory;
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

bool IsLocal(const Address& address) {
  if (address.is_unix()) return true;
  const absl::StatusOr<std::vector<Endpoint>> endpoints = LookUp(address);
  return endpoints.ok() && std::ranges::all_of(*endpoints, [](const Endpoint& endpoint) {
           return endpoint.host.starts_with("127.") || endpoint.host == "::1";
         });
}

}  // namespace adaptpool::server
