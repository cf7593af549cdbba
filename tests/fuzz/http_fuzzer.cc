// Takes any bytes as what arrives on an HTTP connection. The requests that come of them must not
// depend on the pieces in which they arrive.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "server/http/request_reader.h"

namespace adaptpool::server {
namespace {

// Each whole request's target and body, up to the first error.
std::vector<std::string> ReadRequests(std::span<const std::byte> rest, size_t piece_bytes) {
  RequestReader reader([&](std::span<std::byte> room) -> absl::StatusOr<size_t> {
    if (room.empty()) std::abort();
    if (rest.empty()) return absl::CancelledError("the end");
    const size_t count = std::min({room.size(), rest.size(), piece_bytes});
    std::ranges::copy(rest.first(count), room.begin());
    rest = rest.subspan(count);
    return count;
  });
  std::vector<std::string> requests;
  std::vector<char> room(piece_bytes);
  while (reader.AwaitRequest().ok()) {
    const absl::StatusOr<RequestHead> head = reader.ReadHead();
    if (!head.ok()) break;
    std::string body;
    while (!reader.body_is_read()) {
      const absl::StatusOr<size_t> count = reader.ReadBody(std::as_writable_bytes(std::span(room)));
      if (!count.ok()) return requests;
      body.append(room.data(), *count);
    }
    if (head->body_bytes.value_or(body.size()) != body.size()) std::abort();
    requests.push_back(head->target + " " + body);
  }
  return requests;
}

}  // namespace
}  // namespace adaptpool::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using adaptpool::server::ReadRequests;
  if (size == 0) return 0;
  const auto bytes = std::as_bytes(std::span(data + 1, size - 1));
  if (ReadRequests(bytes, data[0] + size_t{1}) != ReadRequests(bytes, size)) std::abort();
  return 0;
}
