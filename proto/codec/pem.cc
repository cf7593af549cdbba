#include "proto/codec/pem.h"

#include <openssl/bio.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace adaptpool::wire {
namespace {

// Many times the size of a system's bundle of authorities.
constexpr size_t kMaxPemBytes = size_t{16} << 20;

template <typename T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

class PemReader {
 public:
  // Stops at a NUL, as gRPC will.
  explicit PemReader(const std::string& pem)
      : text_(BIO_new_mem_buf(pem.c_str(), -1), BIO_free_all) {}

  // gRPC's next handshake on this thread would take OpenSSL's queued errors for its own.
  ~PemReader() { ERR_clear_error(); }

  // Null at the end, or at a damaged one.
  Handle<X509> NextCertificate() {
    return {PEM_read_bio_X509_AUX(text_.get(), nullptr, NoPassphrase, nullptr), X509_free};
  }

  Handle<EVP_PKEY> NextKey() {
    return {PEM_read_bio_PrivateKey(text_.get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free};
  }

 private:
  // Keeps OpenSSL from asking the terminal for one.
  static int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*context*/) {
    return -1;
  }

  Handle<BIO> text_;
};

}  // namespace

absl::StatusOr<std::string> ReadPemFile(const std::string& path) {
  const Handle<std::FILE> file(std::fopen(path.c_str(), "rbe"),
                               [](std::FILE* open) { std::fclose(open); });
  std::string text;
  char block[4096];
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    text.append(block, std::fread(block, 1, sizeof(block), file.get()));
    if (text.size() > kMaxPemBytes) return absl::InvalidArgumentError("is larger than 16 MiB");
  }
  if (!file || std::ferror(file.get()) != 0) {
    return absl::InvalidArgumentError("cannot be read: " + std::generic_category().message(errno));
  }
  return text;
}

absl::Status CheckCertificates(const std::string& pem) {
  PemReader reader(pem);
  int count = 0;
  while (reader.NextCertificate()) ++count;
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return absl::InvalidArgumentError("holds a damaged certificate");
  }
  return count > 0 ? absl::OkStatus() : absl::InvalidArgumentError("holds no PEM certificate");
}

absl::Status CheckPrivateKey(const std::string& key, const std::string& chain,
                             const std::string& chain_name) {
  const Handle<EVP_PKEY> parsed = PemReader(key).NextKey();
  if (!parsed) return absl::InvalidArgumentError("holds no unencrypted PEM private key");
  PemReader reader(chain);
  const Handle<X509> certificate = reader.NextCertificate();
  if (certificate && X509_check_private_key(certificate.get(), parsed.get()) == 1) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("does not match the certificate in " + chain_name);
}

bool HasExpired(const std::string& chain) {
  const Handle<X509> certificate = PemReader(chain).NextCertificate();
  return certificate && X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0;
}

}  // namespace adaptpool::wire
