#include "client/cpp/transport/limits_cache.h"

#include <algorithm>

#include "adaptpool/status_macros.h"
#include "adaptpool/v1/pooling.pb.h"
#include "client/cpp/transport/rpc.h"
#include "proto/codec/message_io.h"

namespace adaptpool::client {
namespace {

// gRPC gives a channel's calls to its replicas in turn, and does not say how many there are.
constexpr int kAsksPerChannel = 16;

}  // namespace

absl::StatusOr<ServerInfo> AskForInfo(const Channel& channel, const Bounds& bounds) {
  ADAPTPOOL_ASSIGN_OR_RETURN(
      const wire::Message reply,
      CallUnary(channel, bounds, kGetInfoMethod, wire::Serialize(v1::GetInfoRequest())));
  v1::GetInfoResponse info;
  ADAPTPOOL_RETURN_IF_ERROR(wire::Parse(reply.bytes(), info));
  const v1::Limits& limits = info.limits();
  return ServerInfo{.version = std::string(info.version()),
                    .simd_target = std::string(info.simd_target()),
                    .limits = {.threads = limits.threads(),
                               .memory_budget = limits.memory_budget(),
                               .max_message_size = limits.max_message_size(),
                               .max_calls = limits.max_calls(),
                               .max_work = limits.max_work(),
                               .max_shared_regions = limits.max_shared_regions(),
                               .max_shared_memory = limits.max_shared_memory()},
                    .shared_memory = info.shared_memory(),
                    .sources = {info.sources().begin(), info.sources().end()}};
}

absl::StatusOr<ServerInfo> FetchInfo(Connection& connection, const Bounds& bounds) {
  absl::StatusOr<ServerInfo> info;
  ADAPTPOOL_RETURN_IF_ERROR(connection.Retry(bounds, [&](const Channel& channel) {
    info = AskForInfo(channel, bounds);
    return info.status();
  }));
  return info;
}

absl::StatusOr<ServerLimits> LimitsCache::Get(const Bounds& bounds) {
  {
    const std::scoped_lock lock(mutex_);
    if (limits_) return *limits_;
  }
  // Not under the lock: each caller waits within its own deadline.
  ADAPTPOOL_ASSIGN_OR_RETURN(const ServerInfo info, FetchInfo(connection_, bounds));
  return Merge(info.limits);
}

bool LimitsCache::Tighten(const Bounds& bounds, const ServerLimits& assumed) {
  ServerLimits least = Merge(assumed);
  const auto is_lower = [&] {
    return least.memory_budget < assumed.memory_budget ||
           least.max_message_size < assumed.max_message_size;
  };
  for (int round = 0; round < kAsksPerChannel && !is_lower() && bounds.status().ok(); ++round) {
    for (const Channel& channel : connection_.ReadyChannels()) {
      if (const auto info = AskForInfo(channel, bounds); info.ok()) least = Merge(info->limits);
    }
  }
  return is_lower();
}

ServerLimits LimitsCache::Merge(const ServerLimits& reported) {
  const std::scoped_lock lock(mutex_);
  ServerLimits merged = reported;
  if (limits_) {
    merged.memory_budget = std::min(merged.memory_budget, limits_->memory_budget);
    merged.max_message_size = std::min(merged.max_message_size, limits_->max_message_size);
  }
  limits_ = merged;
  return merged;
}

}  // namespace adaptpool::client
