#include "server/http/http_server.h"

#include <memory>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "adaptpool/status_macros.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {

HttpServer::HttpServer(const Settings& settings, Admission& admission, TlsCredentials* credentials,
                       Handler handler)
    : stall_timeout_(settings.stall_timeout),
      max_connection_age_(settings.max_connection_age),
      admission_(admission),
      handler_(std::move(handler)) {
  if (credentials != nullptr) tls_.emplace(*credentials);
}

void HttpServer::Serve(int fd) {
  try {
    std::thread([this, stream = std::make_unique<SocketStream>(fd, stall_timeout_)] {
      Converse(*stream);
    }).detach();
  } catch (const std::system_error& error) {
    Log(LogLevel::kWarning,
        "closed an HTTP connection for lack of a thread: " + error.code().message());
  }
}

void HttpServer::Converse(SocketStream& stream) {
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

  RequestReader reader([&](std::span<std::byte> room) { return stream.ReadSome(room); });
  while (reader.AwaitRequest().ok()) {
    stream.ResetStallTimer();
    HttpExchange exchange(stream, reader, admission_, reuse_until);
    ++exchanges_;
    handler_(exchange);
    --exchanges_;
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
