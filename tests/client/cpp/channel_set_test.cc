#include "client/cpp/transport/channel_set.h"

#include <gtest/gtest.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace adaptpool::client {
namespace {

std::optional<int> ArgumentFor(const std::string& target, std::string_view key) {
  const grpc::ChannelArguments arguments = MakeChannelArguments(target);
  const grpc_channel_args list = arguments.c_channel_args();
  for (const grpc_arg& argument : std::span(list.args, list.num_args)) {
    if (argument.key == key) return argument.value.integer;
  }
  return std::nullopt;
}

TEST(ChannelSetTest, OnlyATargetOnAnotherMachineMayBeProxied) {
  for (const char* local :
       {"localhost", "LocalHost.:1", "a.localhost:1", "127.0.0.1:1", "127.9.8.7", "0.0.0.0:1",
        "[::1]:1", "[::]:1", "[::ffff:127.0.0.1]:1", "dns:localhost:1", "dns:///localhost:1",
        "dns://192.0.2.1/localhost:1", "ipv4:127.0.0.1:1,127.0.0.2:1", "ipv6:[::1]:1", "unix:/a",
        "unix-abstract:a"}) {
    EXPECT_EQ(ArgumentFor(local, GRPC_ARG_ENABLE_HTTP_PROXY), 0) << local;
  }
  for (const char* remote : {"pool.test:1", "notlocalhost:1", "localhost.test:1", "127.0.0.1.test",
                             "192.0.2.1:1", "[2001:db8::1]:1", "dns://127.0.0.1/pool.test:1"}) {
    EXPECT_EQ(ArgumentFor(remote, GRPC_ARG_ENABLE_HTTP_PROXY), 1) << remote;
  }
}

TEST(ChannelSetTest, OldAndNewGrpcWaitAsLongForAPing) {
  EXPECT_EQ(ArgumentFor("pool.test:1", GRPC_ARG_KEEPALIVE_TIMEOUT_MS), 20'000);
  EXPECT_EQ(ArgumentFor("pool.test:1", "grpc.http2.ping_timeout_ms"), 20'000);
}

}  // namespace
}  // namespace adaptpool::client
