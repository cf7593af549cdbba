#ifndef ADAPTPOOL_CLIENT_CPP_TRANSPORT_BOUNDS_H_
#define ADAPTPOOL_CLIENT_CPP_TRANSPORT_BOUNDS_H_

#include <chrono>
#include <stop_token>

#include "absl/status/status.h"
#include "adaptpool/client.h"

namespace adaptpool::client {

using Clock = std::chrono::steady_clock;

// `span` from now, or the end of time if the clock cannot count that far.
inline Clock::time_point FromNow(std::chrono::milliseconds span) {
  if (span > std::chrono::years(100)) return Clock::time_point::max();
  return Clock::now() + (span.count() > 0 ? span : std::chrono::milliseconds(0));
}

// What ends one of the client's method calls early, however many RPCs it takes, and what each of
// them carries.
struct Bounds {
  // OK while the call may go on.
  absl::Status status() const {
    if (stop.stop_requested()) return absl::CancelledError("the call was cancelled");
    if (deadline != Clock::time_point::max() && Clock::now() >= deadline) {
      return absl::DeadlineExceededError("the deadline passed");
    }
    return absl::OkStatus();
  }

  Clock::time_point deadline = Clock::time_point::max();
  std::stop_token stop;
  Metadata metadata = {};
};

}  // namespace adaptpool::client

#endif  // ADAPTPOOL_CLIENT_CPP_TRANSPORT_BOUNDS_H_
