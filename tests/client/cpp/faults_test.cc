// Servers that are absent, busy, restarting, slow or wrong.

#include <gmock/gmock.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <map>
#include <thread>

#include "adaptpool/v1/pooling.grpc.pb.h"
#include "tests/client/cpp/jobs.h"
#include "tests/support/server_process.h"

namespace adaptpool::test {
namespace {

using std::chrono::milliseconds;
using ::testing::HasSubstr;

// Holds a loopback port. Connecting to it is refused or, if it listens, never answered.
class DeadPort {
 public:
  explicit DeadPort(bool listens) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in bound = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(bound);
    EXPECT_EQ(bind(socket_, reinterpret_cast<sockaddr*>(&bound), size), 0);
    EXPECT_EQ(getsockname(socket_, reinterpret_cast<sockaddr*>(&bound), &size), 0);
    EXPECT_TRUE(!listens || listen(socket_, 8) == 0);
    address_ = "127.0.0.1:" + std::to_string(ntohs(bound.sin_port));
  }
  ~DeadPort() { close(socket_); }

  const std::string& address() const { return address_; }

 private:
  int socket_;
  std::string address_;
};

// For the replies that the real server never gives, or not on demand.
class ScriptedServer final : public v1::PoolingService::Service {
 public:
  using Script = std::function<grpc::Status(int call, grpc::ServerContext&, v1::Tensor& output)>;

  explicit ScriptedServer(Script script) : script_(std::move(script)) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_);
    server_ = builder.RegisterService(this).BuildAndStart();
  }
  ~ScriptedServer() override { server_->Shutdown(std::chrono::system_clock::now()); }

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }
  int calls() const { return calls_; }

 private:
  grpc::Status GetInfo(grpc::ServerContext* /*context*/, const v1::GetInfoRequest* /*request*/,
                       v1::GetInfoResponse* info) override {
    info->mutable_limits()->set_memory_budget(1 << 30);
    info->mutable_limits()->set_max_message_size(1 << 20);
    return grpc::Status::OK;
  }

  // The script starts from a reply of the right form for PoolSomething.
  grpc::Status Pool(grpc::ServerContext* context, const v1::PoolRequest* /*request*/,
                    v1::PoolResponse* response) override {
    v1::Tensor& output = *response->add_results()->mutable_output();
    output.set_dtype(v1::DTYPE_FLOAT32);
    output.add_shape(2);
    output.add_shape(4);
    output.set_data(std::string(32, '\0'));
    return script_(calls_++, *context, output);
  }

  Script script_;
  std::atomic<int> calls_ = 0;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

ScriptedServer::Script FailFirst(int count, grpc::StatusCode code) {
  return [=](int call, grpc::ServerContext&, v1::Tensor&) {
    return call < count ? grpc::Status(code, "the reason") : grpc::Status::OK;
  };
}

// Replicas are told apart by their --max-calls.
std::map<int, int> CountCallsByReplica(const Client& client, size_t replicas) {
  std::map<int, int> counts;
  while (counts.size() < replicas) counts[client.GetInfo().value().limits.max_calls] = 0;
  for (int i = 0; i < 60; ++i) ++counts[client.GetInfo().value().limits.max_calls];
  return counts;
}

TEST(FaultsTest, AServerThatIsNotThereGivesOneLineWithItsAddress) {
  const auto check = [](bool listens) {
    const DeadPort port(listens);
    // Were it retried for the hour, the timeout would end it with another code.
    const Client client = Connect(
        port.address(), {.timeout = std::chrono::seconds(15), .retry_for = std::chrono::hours(1)});
    const absl::Status status = PoolSomething(client);
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
    EXPECT_THAT(status.ToString(), HasSubstr("cannot connect to " + port.address() + ": "));
    EXPECT_THAT(status.ToString(), ::testing::Not(HasSubstr("\n")));
  };
  // Each takes seconds, so they wait together.
  const std::jthread refusing(check, false);
  check(true);
}

TEST(FaultsTest, HealthIsOkIfAnyReplicaServes) {
  const DeadPort port(false);
  EXPECT_THAT(Connect(port.address()).Health().ToString(),
              HasSubstr("UNAVAILABLE: cannot connect to " + port.address()));
  EXPECT_EQ(Connect(port.address() + ", " + SharedServer()).Health(), absl::OkStatus());
}

TEST(FaultsTest, BadOptionsAreRefusedAtOnce) {
  for (const char* target : {"", "a:1,", ",a:1"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Client::Create({.target = target}).status())) << target;
  }
  EXPECT_TRUE(absl::IsInvalidArgument(Client::Create({.chunk_bytes = 0}).status()));
}

TEST(FaultsTest, ABusyServerIsRetried) {
  const ScriptedServer server(FailFirst(3, grpc::UNAVAILABLE));
  EXPECT_EQ(PoolSomething(Connect(server.address())), absl::OkStatus());
  EXPECT_EQ(server.calls(), 4);
}

TEST(FaultsTest, ACallThatAServerDroppedIsRetried) {
  const ScriptedServer server([](int call, grpc::ServerContext&, v1::Tensor&) {
    if (call == 0) return grpc::Status::CANCELLED;
    if (call == 1) return grpc::Status(grpc::RESOURCE_EXHAUSTED, "Received RST_STREAM");
    return call == 2 ? grpc::Status(grpc::UNKNOWN, "Stream removed") : grpc::Status::OK;
  });
  EXPECT_EQ(PoolSomething(Connect(server.address())), absl::OkStatus());
}

TEST(FaultsTest, RetriesBackOffAndEndWithTheServersReason) {
  const ScriptedServer server(FailFirst(1000, grpc::UNAVAILABLE));
  const absl::Status status =
      PoolSomething(Connect(server.address(), {.retry_for = milliseconds(300)}));
  EXPECT_EQ(status, absl::UnavailableError("the server at " + server.address() +
                                           " is unavailable: the reason"));
  // The shortest pauses are 10, 20 ... 160 ms.
  EXPECT_THAT(server.calls(), ::testing::AllOf(::testing::Ge(2), ::testing::Le(6)));
}

TEST(FaultsTest, OtherErrorsAreNotRetried) {
  for (const auto code : {grpc::RESOURCE_EXHAUSTED, grpc::INVALID_ARGUMENT, grpc::INTERNAL}) {
    const ScriptedServer server(FailFirst(1, code));
    EXPECT_EQ(PoolSomething(Connect(server.address())),
              absl::Status(static_cast<absl::StatusCode>(code), "the reason"));
  }
}

TEST(FaultsTest, AReplyOfTheWrongFormIsAnError) {
  const ScriptedServer server([](int call, grpc::ServerContext&, v1::Tensor& output) {
    if (call == 0) output.mutable_data()->resize(31);
    if (call == 1) output.mutable_data()->resize(4096);
    if (call == 2) output.set_shape(0, 8);
    if (call == 3) output.set_dtype(v1::DTYPE_INT32);
    return grpc::Status::OK;
  });
  const Client client = Connect(server.address());
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(absl::IsInternal(PoolSomething(client))) << call;
  EXPECT_EQ(PoolSomething(client), absl::OkStatus());
}

TEST(FaultsTest, ADeadlineOrAStopEndsACallOrItsRetries) {
  for (const bool hangs : {true, false}) {
    const ScriptedServer server([hangs](int, grpc::ServerContext& context, v1::Tensor&) {
      while (hangs && !context.IsCancelled()) std::this_thread::sleep_for(milliseconds(1));
      return grpc::Status(grpc::UNAVAILABLE, "busy");
    });
    const Client client = Connect(server.address(), {.retry_for = milliseconds::max()});
    std::stop_source stop;
    const std::jthread stopper([&] {
      while (server.calls() == 0) std::this_thread::sleep_for(milliseconds(1));
      stop.request_stop();
    });
    EXPECT_TRUE(absl::IsCancelled(PoolSomething(client, {.stop = stop.get_token()})));
    EXPECT_TRUE(absl::IsDeadlineExceeded(PoolSomething(client, {.timeout = milliseconds(50)})));
  }
}

TEST(FaultsTest, TheInputMayBeUnmappedAsSoonAsAFailedCallReturns) {
  constexpr int64_t kBytes = 48 << 20;
  for (const int64_t stream_above_bytes : {int64_t{0}, kBytes}) {
    const Client client = Connect(SharedServer(), {.stream_above_bytes = stream_above_bytes});
    ASSERT_EQ(PoolSomething(client), absl::OkStatus());
    int expired = 0;
    for (int i = 0; i < 20; ++i) {
      void* memory = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      const absl::Status status =
          client
              .Pool({{DType::kUInt8, {kBytes}}, {static_cast<std::byte*>(memory), kBytes}},
                    {.output_size = {1}}, {.timeout = milliseconds(1 + i % 5)})
              .status();
      munmap(memory, kBytes);
      EXPECT_TRUE(status.ok() || absl::IsDeadlineExceeded(status)) << status;
      expired += status.ok() ? 0 : 1;
    }
    EXPECT_GT(expired, 0);
    EXPECT_EQ(PoolSomething(client), absl::OkStatus());
  }
}

TEST(FaultsTest, AServerKilledMidStreamIsRiddenOutByReadingTheSourceAgain) {
  const std::string address = UnixAddress();
  const std::vector<std::string> flags = {"--listen", address, "--no-shared-memory"};
  std::optional<ServerProcess> server(flags);
  const Tensor input = RandomTensor({DType::kUInt8, {100'000}});
  const std::vector<Spec> specs = {{.output_size = {9}, .return_indices = true}};
  int starts = 0;
  const TensorSource source = {input.info, [&](int64_t offset, std::span<std::byte> out) {
                                 starts += offset == 0 ? 1 : 0;
                                 if (offset == 50'000 && starts == 1) {
                                   server->Stop(SIGKILL);
                                   server.emplace(flags);
                                 }
                                 return SourceOf(input.view()).read(offset, out);
                               }};
  const Client client = Connect(address, {.stream_above_bytes = 0, .chunk_bytes = 10'000});
  EXPECT_TRUE(IsEmbeddedResult(client.PoolFrom(source, specs), input.view(), specs));
  EXPECT_GE(starts, 2);
  server->Stop();
}

TEST(FaultsTest, CallsSpreadOverReplicasAndOutliveThem) {
  for (const char* scheme : {"", "ipv4:"}) {
    ServerProcess a({"--max-calls", "11"});
    ServerProcess b({"--max-calls", "12"});
    ServerProcess c({"--max-calls", "13"});
    const Client client = Connect(scheme + a.address() + "," + b.address() + "," + c.address(),
                                  {.timeout = std::chrono::seconds(60)});
    EXPECT_EQ(CountCallsByReplica(client, 3), (std::map<int, int>{{11, 20}, {12, 20}, {13, 20}}));
    b.Stop(SIGKILL);
    for (int i = 0; i < 10; ++i) EXPECT_EQ(PoolSomething(client), absl::OkStatus());
    EXPECT_THAT(CountCallsByReplica(client, 2),
                ::testing::ElementsAre(::testing::Pair(11, ::testing::Ge(25)),
                                       ::testing::Pair(13, ::testing::Ge(25))));
    a.Stop();
    EXPECT_EQ(CountCallsByReplica(client, 1), (std::map<int, int>{{13, 60}}));
  }
}

}  // namespace
}  // namespace adaptpool::test
