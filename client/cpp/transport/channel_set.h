#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_CHANNEL_SET_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_CHANNEL_SET_H_

#include <grpcpp/channel.h>
#include <grpcpp/support/channel_arguments.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/client.h"
#include "client/cpp/transport/bounds.h"
#include "client/cpp/transport/credentials.h"

namespace adaptpool::client {

using Channel = std::shared_ptr<grpc::Channel>;

// The settings of the channel to one target of a list.
grpc::ChannelArguments MakeChannelArguments(const std::string& target);

// One gRPC channel for each target of a list. Safe across threads.
//
// Each has its own, since each replica's certificate is checked against its own name. When the TLS
// files change the channels are made anew, and calls in progress finish on the old ones.
class ChannelSet {
 public:
  static absl::StatusOr<std::unique_ptr<ChannelSet>> Create(const ClientOptions& options);

  // Never empty.
  std::shared_ptr<const std::vector<Channel>> Get();

 private:
  void Open();

  std::vector<std::string> targets_;
  std::optional<TlsOptions> tls_;

  std::mutex mutex_;  // Guards the members below.
  Credentials credentials_;
  Clock::time_point next_reload_;
  std::shared_ptr<const std::vector<Channel>> channels_;
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_CHANNEL_SET_H_
