#include "client/cpp/transport/shared_memory.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "adaptpool/status_macros.h"
#include "client/cpp/transport/limits_cache.h"

namespace adaptpool::client {
namespace {

// After a running server has had no channel to give, calls do not pay for asking again during this
// time.
constexpr std::chrono::seconds kBetweenTries(1);

// Channels that are kept for later jobs. Each holds one of the server's regions.
constexpr size_t kMaxIdleChannels = 16;

// Empty unless the target is one Unix socket, without TLS.
std::string SocketPathOf(const ClientOptions& options) {
  std::string_view path = absl::StripAsciiWhitespace(options.target);
  if (options.tls || absl::StrContains(path, ',') || !absl::ConsumePrefix(&path, "unix:"))
    return "";
  return std::string(absl::StripPrefix(path, "//"));
}

}  // namespace

SharedMemory::SharedMemory(const ClientOptions& options, Connection& connection)
    : path_(SocketPathOf(options)), connection_(connection) {}

absl::StatusOr<std::shared_ptr<TensorMemory>> SharedMemory::Allocate(int64_t size) {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::shared_ptr<TensorMemory> memory, TensorMemory::Create(size));
  const std::scoped_lock lock(mutex_);
  // The new one may lie where some of these did.
  std::erase_if(allocated_, [](const auto& entry) { return entry.second.expired(); });
  allocated_[memory->bytes().data()] = memory;
  return memory;
}

std::shared_ptr<SharedRegion> SharedMemory::Find(std::span<const std::byte> bytes) {
  std::shared_ptr<TensorMemory> memory;
  {
    const std::scoped_lock lock(mutex_);
    const auto next = allocated_.upper_bound(bytes.data());
    if (next != allocated_.begin()) memory = std::prev(next)->second.lock();
  }
  return memory ? memory->RegionOf(bytes) : nullptr;
}

absl::StatusOr<MemoryChannel> SharedMemory::Take(int64_t size, const Bounds& bounds) {
  ADAPTPOOL_RETURN_IF_ERROR(connection_.CheckProcess());
  absl::StatusOr<MemoryChannel> channel = Prepare(size, bounds);
  if (!channel.ok() && bounds.status().ok() && !connection_.ReadyChannels().empty()) {
    next_try_ = FromNow(kBetweenTries);
  }
  return channel;
}

void SharedMemory::GiveBack(MemoryChannel channel) {
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMaxIdleChannels) idle_.push_back(std::move(channel));
}

absl::Status SharedMemory::Attach(SharedRegion& region, const Bounds& bounds) {
  if (region.is_attached()) return absl::OkStatus();
  ADAPTPOOL_ASSIGN_OR_RETURN(MemoryConnection connection, Connect(bounds));
  return region.Attach(std::move(connection), bounds);
}

absl::StatusOr<MemoryConnection> SharedMemory::Connect(const Bounds& bounds) {
  // Asked each time: after a restart without shared memory, anyone may be listening on the path.
  // Waiting for a server that is down is left to the call over gRPC that follows a failure here.
  ADAPTPOOL_RETURN_IF_ERROR(connection_.TryEach(bounds, [&](const Channel& channel) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const ServerInfo info, AskForInfo(channel, bounds));
    return info.shared_memory ? absl::OkStatus() : absl::UnavailableError("no shared memory");
  }));
  return MemoryConnection::Open(path_);
}

absl::StatusOr<MemoryChannel> SharedMemory::Prepare(int64_t size, const Bounds& bounds) {
  std::optional<MemoryChannel> channel;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    channel = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!channel || !channel->connection.is_open()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(MemoryConnection connection, Connect(bounds));
    channel = MemoryChannel{std::move(connection), channel ? std::move(channel->region) : nullptr};
  }
  if (!channel->region || std::ssize(channel->region->bytes()) < size) {
    channel->region.reset();
    // Rounded up, since fresh pages are slow to touch, and a next job may be a little larger.
    const auto rounded = std::bit_ceil(std::max<uint64_t>(size, 64 << 10));
    ADAPTPOOL_ASSIGN_OR_RETURN(channel->region, SharedRegion::Create(rounded));
  }
  ADAPTPOOL_RETURN_IF_ERROR(Attach(*channel->region, bounds));
  return *std::move(channel);
}

}  // namespace adaptpool::client
