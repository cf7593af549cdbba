#include "server/http/tls_sessions.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace adaptpool::server {
namespace {

using Certificate = std::unique_ptr<X509, FreeWith<X509_free>>;

std::unique_ptr<BIO, FreeWith<BIO_free>> OpenPem(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), {}};
}

std::vector<Certificate> ReadCertificates(const std::string& pem) {
  const auto text = OpenPem(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509_AUX(text.get(), nullptr, nullptr, nullptr)) {
    certificates.emplace_back(next);
  }
  ERR_clear_error();  // Of reaching the end.
  return certificates;
}

bool ConfigureTls(const TlsCredentials::Material& material, SSL_CTX* context) {
  // With no resumption, each connection is judged by the CAs of its own time.
  SSL_CTX_set_options(context,
                      SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_read_ahead(context, 1);
  bool ok = SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
            SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1;

  for (bool leaf = true; const Certificate& link : ReadCertificates(material.cert)) {
    ok = ok && (std::exchange(leaf, false) ? SSL_CTX_use_certificate(context, link.get())
                                           : SSL_CTX_add1_chain_cert(context, link.get())) == 1;
  }
  const std::unique_ptr<EVP_PKEY, FreeWith<EVP_PKEY_free>> key(
      PEM_read_bio_PrivateKey(OpenPem(material.key).get(), nullptr, nullptr, nullptr));
  if (!ok || SSL_CTX_use_PrivateKey(context, key.get()) != 1) return false;

  if (material.client_ca.empty()) return true;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  for (const Certificate& authority : ReadCertificates(material.client_ca)) {
    ok = ok && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1 &&
         SSL_CTX_add_client_CA(context, authority.get()) == 1;
  }
  return ok;
}

}  // namespace

const char* LastTlsError() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return reason != nullptr ? reason : "OpenSSL gives no reason";
}

absl::StatusOr<TlsSession> TlsSessions::New() {
  const std::scoped_lock lock(mutex_);
  if (TlsCredentials::Material current = credentials_.Reload(); !context_ || current != material_) {
    context_.reset(SSL_CTX_new(TLS_server_method()));
    if (context_ && !ConfigureTls(current, context_.get())) context_.reset();
    material_ = std::move(current);
  }
  if (TlsSession session(context_ ? SSL_new(context_.get()) : nullptr); session) return session;
  return absl::FailedPreconditionError(
      absl::StrCat("the TLS files cannot serve HTTPS: ", LastTlsError()));
}

}  // namespace adaptpool::server
