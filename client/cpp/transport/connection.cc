#include "client/cpp/transport/connection.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "adaptpool/status_macros.h"
#include "client/cpp/transport/retries.h"

namespace adaptpool::client {
namespace {

using std::chrono::milliseconds;

// How often a wait looks at the stop token and at the other channels.
constexpr milliseconds kWaitStep(10);

double Jitter() {
  thread_local std::minstd_rand random(std::random_device{}());
  return std::uniform_real_distribution<>()(random);
}

bool IsReady(const Channel& channel) { return channel->GetState(true) == GRPC_CHANNEL_READY; }

bool IsConnecting(const Channel& channel) {
  const grpc_connectivity_state state = channel->GetState(true);
  return state != GRPC_CHANNEL_TRANSIENT_FAILURE && state != GRPC_CHANNEL_SHUTDOWN;
}

void AwaitConnection(const Channel& channel) {
  (void)channel->WaitForConnected(std::chrono::system_clock::now() + kWaitStep);
}

absl::Status NoAnswerError() { return absl::UnavailableError("it does not answer"); }

}  // namespace

Connection::Connection(const ClientOptions& options, std::unique_ptr<ChannelSet> channels)
    : target_(options.target),
      uses_tls_(options.tls.has_value()),
      retry_for_(options.retry_for),
      channels_(std::move(channels)),
      // Short-lived clients must not all start with the first replica.
      turn_(std::random_device{}()) {}

absl::Status Connection::Retry(const Bounds& bounds, Attempt attempt) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckProcess());
  ADAPTPOOL_RETURN_IF_ERROR(bounds.status());
  const Clock::time_point contact_by = FromNow(kFirstContact);
  Retries retries(retry_for_);
  while (true) {
    const Clock::time_point start = Clock::now();
    absl::Status status;
    size_t tried = 0;
    do {
      const Channel channel = Pick(bounds, has_connected_ ? FromNow(kFirstContact) : contact_by);
      status = channel ? attempt(channel) : NoAnswerError();
      if (status.ok()) has_connected_ = true;
      if (has_connected_ && !IsTransient(status)) return status;
    } while (bounds.status().ok() && ++tried < ReadyChannels().size());

    const std::optional<milliseconds> pause = retries.Pause(
        has_connected_, std::chrono::ceil<milliseconds>(Clock::now() - start), Jitter());
    if (pause) Pause(bounds, FromNow(*pause));
    if (!pause || !bounds.status().ok()) return GiveUp(bounds, status);
  }
}

absl::Status Connection::TryEach(const Bounds& bounds, Attempt attempt) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckProcess());
  const Clock::time_point limit = FromNow(kFirstContact);
  const Channel first = Pick(bounds, limit);
  absl::Status status = first ? attempt(first) : NoAnswerError();
  if (status.ok()) return status;
  const std::shared_ptr<const std::vector<Channel>> channels = channels_->Get();
  for (const Channel& other : *channels) {
    if (other == first) continue;
    while (IsConnecting(other) && !IsReady(other) && Clock::now() < limit && bounds.status().ok()) {
      AwaitConnection(other);
    }
    if (IsReady(other) && attempt(other).ok()) return absl::OkStatus();
  }
  return GiveUp(bounds, status);
}

std::vector<Channel> Connection::ReadyChannels() {
  std::vector<Channel> ready = *channels_->Get();
  std::erase_if(ready, [](const Channel& channel) { return !IsReady(channel); });
  return ready;
}

absl::Status Connection::CheckProcess() {
  const pid_t process = getpid();
  pid_t first = 0;
  if (process_.compare_exchange_strong(first, process) || first == process) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this client made a call before the process forked, and gRPC is not safe in such a fork; "
      "make no call before forking");
}

Channel Connection::Pick(const Bounds& bounds, Clock::time_point limit) {
  while (true) {
    const std::shared_ptr<const std::vector<Channel>> channels = channels_->Get();
    // A replica that is down uses up its turn, or the one after it would get twice the calls.
    const size_t turn = turn_++;
    for (size_t skipped = 0; skipped < channels->size(); ++skipped) {
      const Channel& channel = (*channels)[(turn + skipped) % channels->size()];
      if (!IsReady(channel)) continue;
      turn_ += skipped;
      has_connected_ = true;
      return channel;
    }
    const auto connecting = std::ranges::find_if(*channels, IsConnecting);
    if (connecting == channels->end()) return channels->front();
    if (Clock::now() >= limit || !bounds.status().ok()) return nullptr;
    AwaitConnection(*connecting);
  }
}

void Connection::Pause(const Bounds& bounds, Clock::time_point until) {
  const bool disconnected = ReadyChannels().empty();
  while (Clock::now() < until && bounds.status().ok()) {
    if (!disconnected) {
      std::this_thread::sleep_until(std::min(until, FromNow(kWaitStep)));
      continue;
    }
    AwaitConnection(channels_->Get()->front());
    if (!ReadyChannels().empty()) return;
  }
}

absl::Status Connection::GiveUp(const Bounds& bounds, const absl::Status& last) const {
  absl::Status ended = bounds.status();
  if (absl::IsCancelled(ended)) return ended;

  std::string cause(last.message());
  // That is all that a client learns of a server that wanted TLS, or another certificate.
  if (!has_connected_ &&
      (absl::StrContains(cause, "closed") || absl::StrContains(cause, "reset by peer"))) {
    cause += uses_tls_ ? " (does it use TLS, and accept this client's certificate?)"
                       : " (does it require TLS?)";
  }
  return Retries::Error(target_, has_connected_, cause, !ended.ok());
}

}  // namespace adaptpool::client
