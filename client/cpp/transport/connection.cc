#include "client/cpp/transport/connection.h"

#include <algorithm>
#include <optional>
#include <random>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace adaptpool::client {
namespace {

using std::chrono::milliseconds;

// For a client that has never connected: how long it waits for a server that is starting beside it,
// and for an address that does not answer. Both leave room within the promised 5 s.
constexpr milliseconds kFirstRetryFor(1'000);
constexpr milliseconds kConnectTimeout(4'000);

constexpr milliseconds kFirstBackoff(10);
constexpr milliseconds kMaxBackoff(1'000);

// How often a wait looks at the stop token and at the other channels.
constexpr milliseconds kWaitStep(10);

// From half to all of `backoff`, so that clients that were refused together do not return together.
milliseconds Jitter(milliseconds backoff) {
  thread_local std::minstd_rand random(std::random_device{}());
  return milliseconds(std::uniform_int_distribution(backoff.count() / 2, backoff.count())(random));
}

bool IsReady(const Channel& channel) { return channel->GetState(true) == GRPC_CHANNEL_READY; }

bool IsConnecting(const Channel& channel) {
  const grpc_connectivity_state state = channel->GetState(true);
  return state != GRPC_CHANNEL_TRANSIENT_FAILURE && state != GRPC_CHANNEL_SHUTDOWN;
}

void AwaitConnection(const Channel& channel) {
  (void)channel->WaitForConnected(std::chrono::system_clock::now() + kWaitStep);
}

// gRPC has other codes for calls that a server drops as it stops or runs short of memory.
bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         (absl::IsUnknown(status) && absl::StrContains(status.message(), "Stream removed")) ||
         (absl::IsResourceExhausted(status) && absl::StrContains(status.message(), "RST_STREAM"));
}

absl::Status NoAnswerError() { return absl::UnavailableError("timed out while connecting"); }

// gRPC's account of a failure, as one line and without its load balancer's preamble.
std::string CauseOf(const absl::Status& status) {
  constexpr std::string_view kMarker = "last error: ";
  std::string_view cause = status.message();
  if (const size_t at = cause.find(kMarker); at != std::string_view::npos) {
    cause.remove_prefix(at + kMarker.size());
    cause = absl::StripPrefix(absl::StripPrefix(cause, "UNKNOWN: "), "UNAVAILABLE: ");
  }
  return absl::StrReplaceAll(cause, {{"\n", " "}});
}

}  // namespace

Connection::Connection(const ClientOptions& options, std::unique_ptr<ChannelSet> channels)
    : target_(options.target),
      uses_tls_(options.tls.has_value()),
      retry_for_(options.retry_for),
      channels_(std::move(channels)),
      // Short-lived clients must not all start with the first replica.
      turn_(std::random_device{}()) {}

absl::Status Connection::Retry(const Bounds& bounds, Attempt attempt) {
  const Clock::time_point start = Clock::now();
  // Counted from the first failure. Only pausing and connecting use it up.
  std::optional<Clock::time_point> retry_until;
  for (milliseconds backoff = kFirstBackoff;; backoff = std::min(2 * backoff, kMaxBackoff)) {
    if (absl::Status ended = bounds.status(); !ended.ok()) return ended;
    const Channel channel = Pick(bounds, (has_connected_ ? Clock::now() : start) + kConnectTimeout);
    const Clock::time_point attempt_start = Clock::now();
    absl::Status status = channel ? attempt(channel) : NoAnswerError();
    if (status.ok()) has_connected_ = true;
    if (has_connected_ && !IsTransient(status)) return status;

    if (!retry_until) {
      retry_until = FromNow(retry_for_);
    } else if (*retry_until != Clock::time_point::max()) {
      *retry_until += Clock::now() - attempt_start;
    }
    const Clock::time_point limit =
        has_connected_ ? *retry_until : std::min(*retry_until, start + kFirstRetryFor);
    if (Clock::now() >= limit) return GiveUp(bounds, status);
    Pause(bounds, std::min(FromNow(Jitter(backoff)), limit));
    if (!bounds.status().ok()) return GiveUp(bounds, status);
  }
}

absl::Status Connection::TryEach(const Bounds& bounds, Attempt attempt) {
  const Clock::time_point limit = FromNow(kConnectTimeout);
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

  std::string cause = CauseOf(last);
  // That is all that a client learns of a server that wanted TLS, or another certificate.
  if (!has_connected_ &&
      (absl::StrContains(cause, "closed") || absl::StrContains(cause, "reset by peer"))) {
    cause += uses_tls_ ? " (does it use TLS, and accept this client's certificate?)"
                       : " (does it require TLS?)";
  }
  const std::string message =
      has_connected_ ? absl::StrCat("the server at ", target_, " is unavailable: ", cause)
                     : absl::StrCat("cannot connect to ", target_, ": ", cause);
  return ended.ok() ? absl::UnavailableError(message)
                    : absl::DeadlineExceededError("the deadline passed; " + message);
}

}  // namespace adaptpool::client
