#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <thread>

#include "tests/client/cpp/jobs.h"
#include "tests/support/certificates.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

using ::testing::HasSubstr;

std::vector<std::string> TlsFlags(bool mutual) {
  std::vector<std::string> flags = {"--tls-cert", CertificatePath("server.crt"), "--tls-key",
                                    CertificatePath("server.key")};
  if (mutual) flags.insert(flags.end(), {"--tls-client-ca", CertificatePath("ca.crt")});
  return flags;
}

ClientOptions Trusting(const std::string& authority, const std::string& identity = "") {
  TlsOptions tls = {.ca_file = CertificatePath(authority + ".crt")};
  if (!identity.empty()) {
    tls.cert_file = CertificatePath(identity + ".crt");
    tls.key_file = CertificatePath(identity + ".key");
  }
  return {.tls = tls};
}

void ExpectRefused(const std::string& address, const std::vector<ClientOptions>& clients) {
  for (ClientOptions options : clients) {
    options.retry_for = {};
    EXPECT_THAT(PoolSomething(Connect(address, options)).ToString(),
                HasSubstr("UNAVAILABLE: cannot connect to " + address));
  }
}

TEST(TlsTest, OnlyAClientThatTrustsTheServerConnects) {
  const ServerProcess server(TlsFlags(false));
  const Tensor input = RandomTensor({DType::kFloat64, {600'000}});
  EXPECT_TRUE(PoolsAsEmbedded(Connect(server.address(), Trusting("ca")), input.view(),
                              {{.output_size = {5}}}));
  ExpectRefused(server.address(), {{}, Trusting("other-ca"), {.tls = TlsOptions()}});
}

TEST(TlsTest, MutualTlsRefusesAMissingForeignOrExpiredCertificate) {
  const ServerProcess server(TlsFlags(true));
  EXPECT_EQ(PoolSomething(Connect(server.address(), Trusting("ca", "client"))), absl::OkStatus());
  ExpectRefused(server.address(),
                {Trusting("ca"), Trusting("ca", "foreign"), Trusting("ca", "expired")});
}

TEST(TlsTest, NeverFallsBackToPlaintext) { ExpectRefused(SharedServer(), {Trusting("ca")}); }

TEST(TlsTest, BadFilesAreNamedBeforeAnyCall) {
  const std::string cert = CertificatePath("client.crt");
  const std::string key = CertificatePath("client.key");
  const std::string other_key = CertificatePath("foreign.key");
  const std::pair<TlsOptions, std::string> cases[] = {
      {{.ca_file = cert + ".missing"}, cert + ".missing cannot be read: No such file"},
      {{.ca_file = ::testing::TempDir()}, "cannot be read: Is a directory"},
      {{.ca_file = key}, key + " holds no PEM certificate"},
      {{.cert_file = cert}, "without its key"},
      {{.key_file = key}, "without its certificate"},
      {{.cert_file = cert, .key_file = cert}, cert + " holds no unencrypted PEM private key"},
      {{.cert_file = cert, .key_file = other_key}, other_key + " does not match"},
  };
  for (const auto& [tls, error] : cases) {
    const absl::Status status = Client::Create({.tls = tls}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_THAT(status.ToString(), HasSubstr(error));
  }
}

TEST(TlsTest, RotatedFilesAreUsedWithoutANewClient) {
  const auto install = [](const std::string& from, const std::string& to) {
    std::filesystem::copy_file(CertificatePath(from), CertificatePath(to),
                               std::filesystem::copy_options::overwrite_existing);
  };
  install("other-ca.crt", "rotated-ca.crt");
  install("expired.crt", "rotated.crt");
  install("expired.key", "rotated.key");
  const ServerProcess server(TlsFlags(true));
  ClientOptions options = Trusting("rotated-ca", "rotated");
  options.retry_for = std::chrono::seconds(1);
  const Client client = Connect(server.address(), options);
  EXPECT_TRUE(absl::IsUnavailable(PoolSomething(client)));

  install("ca.crt", "rotated-ca.crt");
  install("client.crt", "rotated.crt");
  install("client.key", "rotated.key");
  // A refused call lasts longer than the client goes without a look at the files.
  absl::Status status = PoolSomething(client);
  if (!status.ok()) status = PoolSomething(client);
  EXPECT_EQ(status, absl::OkStatus());

  // Halfway through the next rotation, the pair that worked stays in use.
  install("foreign.key", "rotated.key");
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  EXPECT_EQ(PoolSomething(client), absl::OkStatus());
}

}  // namespace
}  // namespace adaptpool::test
