#ifndef ADAPTPOOL_SERVER_HTTP_HTTP_SERVER_H_
#define ADAPTPOOL_SERVER_HTTP_HTTP_SERVER_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "server/admission/admission.h"
#include "server/config/settings.h"
#include "server/http/http_exchange.h"
#include "server/http/tls_sessions.h"
#include "server/transport/listener.h"

namespace adaptpool::server {

// Gives each connection a thread, which reads requests and writes replies, and sleeps while a job
// runs. --max-connections bounds their number. Nothing waits for them, so once it has served a
// connection, the server must last until the process ends.
class HttpServer {
 public:
  // Sends one reply, also if the request's head is an error.
  using Handler = std::function<void(HttpExchange&)>;

  // `credentials` is null for plaintext.
  HttpServer(const Settings& settings, Admission& admission, TlsCredentials* credentials,
             Handler handler);

  // Takes over a connection, which does not block.
  Listener::IsSilent Serve(int fd);

  // Whether a request is still unanswered. A small reply leaves after its call has ended.
  bool busy() const { return exchanges_ > 0; }

 private:
  void Converse(SocketStream& stream, std::atomic<bool>& silent);
  absl::Status Handshake(SocketStream& stream);

  const std::chrono::milliseconds stall_timeout_;
  const std::chrono::milliseconds max_connection_age_;
  Admission& admission_;
  const Handler handler_;
  std::optional<TlsSessions> tls_;
  std::atomic<int> exchanges_ = 0;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_HTTP_HTTP_SERVER_H_
