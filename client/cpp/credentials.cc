#include "client/cpp/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::client {
namespace {

// Many times the size of a system's bundle of authorities.
constexpr size_t kMaxPemBytes = size_t{16} << 20;

template <typename T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

absl::Status FileError(const char* role, const std::string& path, const std::string& fault) {
  return absl::InvalidArgumentError(absl::StrCat("the TLS ", role, " file ", path, " ", fault));
}

absl::StatusOr<std::string> ReadPem(const char* role, const std::string& path) {
  const Handle<std::FILE> file(std::fopen(path.c_str(), "rbe"),
                               [](std::FILE* open) { std::fclose(open); });
  std::string text;
  char block[4096];
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    text.append(block, std::fread(block, 1, sizeof(block), file.get()));
    if (text.size() > kMaxPemBytes) return FileError(role, path, "is larger than 16 MiB");
  }
  if (!file || std::ferror(file.get()) != 0) {
    return FileError(role, path, "cannot be read: " + std::generic_category().message(errno));
  }
  return text;
}

Handle<BIO> OpenText(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

// Keeps OpenSSL from asking the terminal for one.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) { return -1; }

absl::StatusOr<Handle<X509>> ParseCertificate(const char* role, const std::string& path,
                                              const std::string& text) {
  Handle<X509> cert(PEM_read_bio_X509_AUX(OpenText(text).get(), nullptr, NoPassphrase, nullptr),
                    X509_free);
  if (!cert) return FileError(role, path, "holds no PEM certificate");
  return cert;
}

}  // namespace

absl::StatusOr<Credentials> LoadCredentials(const TlsOptions& files) {
  if (files.cert_file.empty() != files.key_file.empty()) {
    return absl::InvalidArgumentError(files.key_file.empty()
                                          ? "a TLS certificate is given without its key"
                                          : "a TLS key is given without its certificate");
  }
  // gRPC shares this thread's queue of OpenSSL errors.
  const absl::Cleanup clear_errors = [] { ERR_clear_error(); };

  Credentials credentials;
  if (!files.ca_file.empty()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(credentials.ca, ReadPem("CA", files.ca_file));
    ADAPTPOOL_RETURN_IF_ERROR(ParseCertificate("CA", files.ca_file, credentials.ca).status());
  }
  if (files.cert_file.empty()) return credentials;

  ADAPTPOOL_ASSIGN_OR_RETURN(credentials.cert, ReadPem("certificate", files.cert_file));
  ADAPTPOOL_ASSIGN_OR_RETURN(credentials.key, ReadPem("key", files.key_file));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Handle<X509> cert,
                             ParseCertificate("certificate", files.cert_file, credentials.cert));
  const Handle<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(OpenText(credentials.key).get(), nullptr, NoPassphrase, nullptr),
      EVP_PKEY_free);
  if (!key) return FileError("key", files.key_file, "holds no unencrypted PEM private key");
  if (X509_check_private_key(cert.get(), key.get()) != 1) {
    return FileError("key", files.key_file, "does not match the certificate " + files.cert_file);
  }
  return credentials;
}

}  // namespace adaptpool::client
