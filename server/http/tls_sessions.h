#ifndef ADAPTPOOL_SERVER_HTTP_TLS_SESSIONS_H_
#define ADAPTPOOL_SERVER_HTTP_TLS_SESSIONS_H_

#include <openssl/ssl.h>

#include <memory>
#include <mutex>

#include "absl/status/statusor.h"
#include "server/transport/tls_credentials.h"

namespace adaptpool::server {

template <auto kFree>
struct FreeWith {
  void operator()(auto* object) const { kFree(object); }
};

using TlsSession = std::unique_ptr<SSL, FreeWith<SSL_free>>;

// The reason for OpenSSL's latest failure on this thread.
const char* LastTlsError();

// Makes OpenSSL's sessions from the files that gRPC serves at that moment. Safe across threads.
class TlsSessions {
 public:
  explicit TlsSessions(TlsCredentials& credentials) : credentials_(credentials) {}

  absl::StatusOr<TlsSession> New();

 private:
  TlsCredentials& credentials_;

  std::mutex mutex_;
  TlsCredentials::Material material_;  // What `context_` was made from.
  std::unique_ptr<SSL_CTX, FreeWith<SSL_CTX_free>> context_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_HTTP_TLS_SESSIONS_H_
