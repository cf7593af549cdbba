#include "client/cpp/transport/retries.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace adaptpool::client {
namespace {

constexpr std::chrono::milliseconds kFirstBackoff(20);
constexpr std::chrono::milliseconds kLongestBackoff(1'000);

}  // namespace

// gRPC has other codes for calls that a server drops as it stops or runs short of memory.
bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         (absl::IsUnknown(status) && absl::StrContains(status.message(), "Stream removed")) ||
         (absl::IsResourceExhausted(status) && absl::StrContains(status.message(), "RST_STREAM"));
}

std::optional<std::chrono::milliseconds> Retries::Pause(bool connected,
                                                        std::chrono::milliseconds round,
                                                        double jitter) {
  contact_left_ -= round;
  backoff_ = std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff);
  auto pause = std::chrono::round<std::chrono::milliseconds>(backoff_ * (1 + jitter) / 2);
  pause = std::min({pause, left_, connected ? pause : contact_left_});
  if (pause.count() <= 0) return std::nullopt;
  left_ -= pause;
  contact_left_ -= pause;
  return pause;
}

absl::Status Retries::Error(std::string_view target, bool connected, std::string_view cause,
                            bool deadline_passed) {
  constexpr std::string_view kMarker = "last error: ";
  if (const size_t at = cause.find(kMarker); at != std::string_view::npos) {
    cause.remove_prefix(at + kMarker.size());
    cause = absl::StripPrefix(absl::StripPrefix(cause, "UNKNOWN: "), "UNAVAILABLE: ");
  }
  const std::string line = absl::StrReplaceAll(cause, {{"\n", " "}});
  const std::string message =
      connected ? absl::StrCat("the server at ", target, " is unavailable: ", line)
                : absl::StrCat("cannot connect to ", target, ": ", line);
  return deadline_passed ? absl::DeadlineExceededError("the deadline passed; " + message)
                         : absl::UnavailableError(message);
}

}  // namespace adaptpool::client
