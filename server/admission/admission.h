#ifndef ADAPTPOOL_SERVER_ADMISSION_ADMISSION_H_
#define ADAPTPOOL_SERVER_ADMISSION_ADMISSION_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "server/config/limits.h"
#include "server/telemetry/usage.h"

namespace adaptpool::server {

// A share of something scarce, given back on destruction: on any thread, without taking a lock, and
// even after its Admission is gone.
class Lease {
 public:
  Lease() = default;
  Lease(Lease&&) noexcept = default;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease() { ShrinkTo(0); }

  int64_t amount() const { return amount_; }

  // Gives back whatever is above `amount`.
  void ShrinkTo(int64_t amount);

 private:
  friend class Admission;

  std::shared_ptr<std::atomic<int64_t>> in_use_;
  int64_t amount_ = 0;
};

// Decides what the server takes on. It never makes a caller wait: what could run later is
// UNAVAILABLE, and what never could is RESOURCE_EXHAUSTED. Safe across threads.
class Admission {
 public:
  using Clock = std::chrono::steady_clock;

  // Jobs of at most this size have an allowance beside the budget, with room for `max_calls` of
  // them, so that neither large nor small jobs shut out the others. Unread replies can fill the
  // allowance, since they outlive their call's place; small jobs then draw on the budget.
  static constexpr int64_t kSmallJobBytes = 64 * kKiB;

  // How far working memory may take a job past the budget. Outputs that just fit can then run.
  static constexpr int64_t kWorkingOverrunBytes = 32 * kMiB;

  explicit Admission(const Limits& limits) : limits_(limits) {}

  const Limits& limits() const { return limits_; }

  // Lets a call start to receive its request, unless it could not be admitted now. A drain waits
  // for it from here on.
  absl::StatusOr<Lease> OpenCall();

  // One of the `max_calls` places, for an open call whose request has come.
  absl::StatusOr<Lease> AdmitCall();

  absl::Status CheckMessageSize(size_t bytes);

  // `subject` is what has this cost, such as "the job".
  absl::Status CheckCost(const Cost& cost, const char* subject);

  // The engine's working memory grows with the outputs for some shapes, so it too has a bound.
  absl::Status CheckWorkingBytes(int64_t working_bytes, const Cost& cost);

  // Takes a job's bytes from the budget. A job whose outputs fit, but which passes the budget with
  // its input and working memory, takes all of it and so runs alone, but for small jobs.
  //
  // Room is kept for the job that has been retrying longest, or smaller ones would take each byte
  // as it came free.
  absl::StatusOr<Lease> Reserve(int64_t bytes, Clock::time_point now = Clock::now(),
                                int64_t upload = 0) {
    return Take({bytes, upload, now, now}, Purpose::kJob);
  }

  // The same for a request that has yet to arrive, and so to show its job. Both name the same
  // `upload`, such as the request's length, so that a retry may arrive in the room kept for its
  // job.
  absl::StatusOr<Lease> ReserveUpload(int64_t bytes, int64_t upload,
                                      Clock::time_point now = Clock::now()) {
    return Take({bytes, upload, now, now}, Purpose::kUpload);
  }

  // Whether ReserveUpload would succeed now. Room that is kept for the upload stays so.
  absl::Status CheckUpload(int64_t bytes, int64_t upload, Clock::time_point now = Clock::now()) {
    return Take({bytes, upload, now, now}, Purpose::kCheck).status();
  }

  // One of the `max_shared_regions` places, and its bytes of `max_shared_memory`.
  struct RegionLease {
    Lease place;
    Lease bytes;
  };
  absl::StatusOr<RegionLease> AdmitRegion(int64_t bytes);

  // Opens no further call. Once usage().open_calls is then 0, none is left.
  void Drain() { draining_ = true; }
  bool draining() const { return draining_; }

  const Usage& usage() const { return *usage_; }

 private:
  // A job that the budget had no room for. A retry is known by its size.
  struct Claim {
    int64_t bytes = 0;
    int64_t upload = 0;
    Clock::time_point first_refused;
    Clock::time_point last_refused;
  };

  enum class Purpose : uint8_t { kJob, kUpload, kCheck };

  // `wanted` is the claim that a refusal leaves.
  absl::StatusOr<Lease> Take(Claim wanted, Purpose purpose);

  // The claim that room is kept for now, if any. Needs `claims_mutex_`.
  const Claim* ClaimInForce(Clock::time_point now);

  // Adds `amount` to `in_use` and to `lease`, unless the sum would be above `limit`.
  bool TryTake(std::atomic<int64_t>& in_use, int64_t amount, int64_t limit, Lease& lease) const;

  absl::Status Refuse(Refusal reason, absl::Status status);
  absl::Status RefuseForLackOfPlaces();

  const Limits limits_;
  const std::shared_ptr<Usage> usage_ = std::make_shared<Usage>();
  std::atomic<bool> draining_ = false;

  std::mutex claims_mutex_;
  std::vector<Claim> claims_;  // The oldest is first.
  std::optional<Clock::time_point> keeping_room_since_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_ADMISSION_ADMISSION_H_
