#include "server/http/http_server.h"

#include <memory>
#include <string>
#include <utility>

#include "adaptpool/status_macros.h"
#include "server/telemetry/log.h"
#include "server/transport/connection_thread.h"

namespace adaptpool::server {

HttpServer::HttpServer(const Settings& settings, Admission& admission, TlsCredentials* credentials,
                       Handler handler)
    : stall_timeout_(settings.stall_timeout),
      max_connection_age_(settings.max_connection_age),
      admission_(admission),
      handler_(std::move(handler)) {
  if (credentials != nullptr) tls_.emplace(*credentials);
}

Listener::IsSilent HttpServer::Serve(int fd) {
  const auto silent = std::make_shared<std::atomic<bool>>(true);
  auto stream = std::make_unique<SocketStream>(fd, stall_timeout_);
  StartConnectionThread("adaptpool-http",
                        [this, silent, stream = std::move(stream)] { Converse(*stream, *silent); });
  return [silent] { return silent->load(); };
}

void HttpServer::Converse(SocketStream& stream, std::atomic<bool>& silent) {
  using Clock = HttpExchange::Clock;
  const Clock::time_point reuse_until = max_connection_age_.count() > 0
                                            ? Clock::now() + max_connection_age_
                                            : Clock::time_point::max();
  if (const absl::Status status = Handshake(stream); !status.ok()) {
    // A probe of the port connects, and closes at once.
    if (absl::IsCancelled(status)) return;
    const std::string error(status.message());
    const LogField fields[] = {{"error", error}, {"peer", stream.peer()}};
    Log(LogLevel::kWarning, "HTTPS handshake failed", fields);
    return stream.Linger();
  }

  // What the client has yet to send to stop being silent, unless its first request is shorter.
  int64_t opening_left = kOpeningBytes;
  RequestReader reader([&](std::span<std::byte> room) {
    silent = opening_left > 0;
    absl::StatusOr<size_t> count = stream.ReadSome(room);
    silent = false;
    opening_left -= static_cast<int64_t>(count.value_or(0));
    return count;
  });
  while (reader.AwaitRequest().ok()) {
    stream.ResetStallTimer();
    HttpExchange exchange(stream, reader, admission_, reuse_until);
    ++exchanges_;
    handler_(exchange);
    --exchanges_;
    opening_left = 0;
    if (!exchange.keeps_alive()) return stream.Linger();
    stream.ResetStallTimer();
  }
}

absl::Status HttpServer::Handshake(SocketStream& stream) {
  if (!tls_) return absl::OkStatus();
  ADAPTPOOL_ASSIGN_OR_RETURN(TlsSession session, tls_->New());
  return stream.StartTls(std::move(session));
}

}  // namespace adaptpool::server
