#include "server/tls_material.h"

#include <openssl/bio.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "server/log.h"
#include "server/units.h"

namespace adaptpool::server {
namespace {

// Twenty times a system's whole bundle of roots.
constexpr size_t kMaxPemBytes = 4 * kMiB;

template <auto kFree>
struct FreeWith {
  void operator()(auto* pointer) const { kFree(pointer); }
};
template <typename T, auto kFree>
using Freed = std::unique_ptr<T, FreeWith<kFree>>;
using Certificate = Freed<X509, X509_free>;

absl::Status BadFile(const SettingFile& file, const std::string& problem) {
  return absl::FailedPreconditionError(absl::StrCat(file.origin, ": ", file.path, " ", problem));
}

absl::StatusOr<std::string> ReadPem(const SettingFile& file) {
  const auto unreadable = [&] {
    return BadFile(file, "cannot be read: " + std::generic_category().message(errno));
  };
  std::FILE* stream = std::fopen(file.path.c_str(), "rbe");
  if (stream == nullptr) return unreadable();
  const absl::Cleanup close = [stream] { std::fclose(stream); };

  std::string text;
  char block[4096];
  while (const size_t size = std::fread(block, 1, sizeof block, stream)) {
    text.append(block, size);
    if (text.size() > kMaxPemBytes) return BadFile(file, "is too large for a PEM file");
  }
  if (std::ferror(stream) != 0) return unreadable();
  return text;
}

// Stops at a NUL, as gRPC will.
Freed<BIO, BIO_free> Reader(const std::string& pem) {
  return Freed<BIO, BIO_free>(BIO_new_mem_buf(pem.c_str(), -1));
}

// Keeps OpenSSL from asking the terminal for a passphrase.
int NoPassphrase(char*, int, int, void*) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const std::string& pem,
                                                           const SettingFile& file) {
  const auto reader = Reader(pem);
  std::vector<Certificate> certificates;
  while (X509* certificate = PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr)) {
    certificates.emplace_back(certificate);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return BadFile(file, "holds a damaged certificate");
  }
  if (certificates.empty()) return BadFile(file, "holds no certificate in PEM format");
  return certificates;
}

}  // namespace

absl::StatusOr<TlsMaterial> ReadTlsMaterial(const TlsFiles& files) {
  TlsMaterial material;
  ADAPTPOOL_ASSIGN_OR_RETURN(material.cert, ReadPem(*files.cert));
  ADAPTPOOL_ASSIGN_OR_RETURN(material.key, ReadPem(*files.key));
  if (files.client_ca) {
    ADAPTPOOL_ASSIGN_OR_RETURN(material.client_ca, ReadPem(*files.client_ca));
  }
  return material;
}

absl::Status CheckTlsMaterial(const TlsMaterial& material, const TlsFiles& files) {
  // gRPC's next handshake on this thread would take these errors for its own.
  const absl::Cleanup clear_errors = [] { ERR_clear_error(); };

  ADAPTPOOL_ASSIGN_OR_RETURN(const auto chain, ParseCertificates(material.cert, *files.cert));
  const Freed<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(Reader(material.key).get(), nullptr, NoPassphrase, nullptr));
  if (key == nullptr) return BadFile(*files.key, "holds no unencrypted private key in PEM format");
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return BadFile(*files.key, absl::StrCat("does not match the certificate in ", files.cert->path,
                                            " (", files.cert->origin, ")"));
  }
  if (files.client_ca) {
    ADAPTPOOL_RETURN_IF_ERROR(ParseCertificates(material.client_ca, *files.client_ca).status());
  }
  if (X509_cmp_current_time(X509_get0_notAfter(chain.front().get())) < 0) {
    Log(LogLevel::kWarning, std::string(BadFile(*files.cert, "has expired").message()));
  }
  return absl::OkStatus();
}

}  // namespace adaptpool::server
