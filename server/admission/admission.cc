#include "server/admission/admission.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"

namespace adaptpool::server {

Lease& Lease::operator=(Lease&& other) noexcept {
  ShrinkTo(0);
  in_use_ = std::move(other.in_use_);
  amount_ = other.amount_;
  return *this;
}

void Lease::ShrinkTo(int64_t amount) {
  if (in_use_ == nullptr || amount >= amount_) return;
  *in_use_ -= amount_ - amount;
  amount_ = amount;
}

absl::StatusOr<Lease> Admission::OpenCall() {
  Lease open;
  if (!draining_) TryTake(usage_->open_calls, 1, INT64_MAX, open);
  // Read again after being counted: either a drain sees this call, or this call sees the drain.
  if (draining_) {
    return Refuse(Refusal::kDraining, absl::UnavailableError("the server is stopping; retry"));
  }
  if (usage_->calls >= limits_.max_calls) return RefuseForLackOfPlaces();
  return open;
}

absl::StatusOr<Lease> Admission::AdmitCall() {
  Lease place;
  if (!TryTake(usage_->calls, 1, limits_.max_calls, place)) return RefuseForLackOfPlaces();
  return place;
}

absl::Status Admission::CheckMessageSize(size_t bytes) {
  if (std::cmp_less_equal(bytes, limits_.max_message_size)) return absl::OkStatus();
  return Refuse(Refusal::kMessageSize,
                absl::ResourceExhaustedError(
                    absl::StrCat("the message has ", bytes, " bytes, but --max-message-size is ",
                                 FormatSize(limits_.max_message_size),
                                 "; send the tensor through PoolStream, in smaller chunks")));
}

absl::Status Admission::CheckCost(const Cost& cost, const char* subject) {
  if (cost.output_bytes > limits_.memory_budget) {
    return Refuse(Refusal::kOutputSize, absl::ResourceExhaustedError(absl::StrCat(
                                            "the outputs of ", subject, " take ", cost.output_bytes,
                                            " bytes, but --memory-budget is ",
                                            FormatSize(limits_.memory_budget), "; split it")));
  }
  if (cost.work > limits_.max_work) {
    return Refuse(Refusal::kWork,
                  absl::ResourceExhaustedError(absl::StrCat(
                      subject, " reads and writes ", cost.work, " elements, but --max-work is ",
                      limits_.max_work, "; split it")));
  }
  return absl::OkStatus();
}

absl::Status Admission::CheckWorkingBytes(int64_t working_bytes, const Cost& cost) {
  if (working_bytes - kWorkingOverrunBytes <= limits_.memory_budget - cost.output_bytes) {
    return absl::OkStatus();
  }
  return Refuse(Refusal::kOutputSize,
                absl::ResourceExhaustedError(absl::StrCat(
                    "the job needs ", working_bytes, " bytes of working memory beside ",
                    cost.output_bytes, " of outputs, but --memory-budget is ",
                    FormatSize(limits_.memory_budget), "; split it")));
}

const Admission::Claim* Admission::ClaimInForce(Clock::time_point now) {
  // A caller that does not retry must hold nobody up.
  const auto oldest = std::ranges::find_if(claims_, [](const Claim& claim) {
    return claim.last_refused - claim.first_refused >= std::chrono::milliseconds(250);
  });
  if (oldest == claims_.end()) {
    keeping_room_since_.reset();
    return nullptr;
  }
  // It may be waiting for a job that runs for hours, so the others get every second period. The
  // periods double, so that in the end one outlasts any job. All claims share them.
  if (!keeping_room_since_) keeping_room_since_ = now;
  const auto periods =
      static_cast<uint64_t>((now - *keeping_room_since_) / std::chrono::seconds(4));
  return std::bit_width(periods) % 2 == 0 ? &*oldest : nullptr;
}

absl::StatusOr<Lease> Admission::Take(Claim wanted, Purpose purpose) {
  // Three times the longest pause of the project's clients.
  constexpr std::chrono::seconds kClaimLapse(3);
  constexpr size_t kMaxClaims = 4096;
  const int64_t budget = limits_.memory_budget;
  const int64_t allowance = limits_.max_calls * kSmallJobBytes;
  const Clock::time_point now = wanted.last_refused;
  const bool is_upload = purpose != Purpose::kJob;
  int64_t& bytes = wanted.bytes;
  Lease reservation;
  if (bytes <= kSmallJobBytes && TryTake(usage_->small_job_bytes, bytes, allowance, reservation)) {
    return reservation;
  }

  bytes = std::min(bytes, budget);
  const std::scoped_lock lock(claims_mutex_);
  std::erase_if(claims_,
                [&](const Claim& claim) { return now > claim.last_refused + kClaimLapse; });
  const auto is_own = [&](const Claim& claim) {
    return claim.bytes == bytes ||
           (is_upload && claim.upload == wanted.upload && claim.bytes > bytes);
  };
  const auto own = std::ranges::find_if(claims_, is_own);
  const Claim* const first = ClaimInForce(now);
  const int64_t kept = first == nullptr ? 0 : first->bytes - (is_own(*first) ? bytes : 0);
  // Uploads that filled the budget would each arrive in vain, with no room for their jobs.
  const int64_t spare = is_upload && first == nullptr ? std::min(bytes / 2, budget - bytes) : 0;
  // A modest job that only the kept room shuts out may use half of the allowance instead.
  if (TryTake(usage_->budget_bytes, bytes, budget - kept - spare, reservation) ||
      (usage_->budget_bytes <= budget - bytes &&
       TryTake(usage_->small_job_bytes, bytes, allowance / 2, reservation))) {
    if (purpose == Purpose::kCheck) {
      reservation = {};  // Under the lock, so that it shuts no one out.
      return reservation;
    }
    if (first != nullptr && kept == 0) keeping_room_since_.reset();
    if (own != claims_.end() && own->bytes == bytes) claims_.erase(own);
    return reservation;
  }
  if (own != claims_.end()) {
    own->last_refused = std::max(own->last_refused, now);
  } else if (claims_.size() < kMaxClaims) {
    claims_.push_back(wanted);
  }
  return Refuse(Refusal::kBudget, absl::UnavailableError(absl::StrCat(
                                      "the server is busy: the job needs ", bytes,
                                      " bytes, and others hold ", usage_->budget_bytes.load(),
                                      kept > 0 ? absl::StrCat(" and wait for ", kept) : "",
                                      " (--memory-budget is ", FormatSize(budget), "); retry")));
}

absl::StatusOr<Admission::RegionLease> Admission::AdmitRegion(int64_t bytes) {
  const std::string limit = "--max-shared-memory is " + FormatSize(limits_.max_shared_memory);
  if (bytes > limits_.max_shared_memory) {
    return Refuse(Refusal::kSharedMemory, absl::ResourceExhaustedError(absl::StrCat(
                                              "the region has ", bytes, " bytes, but ", limit)));
  }
  RegionLease lease;
  if (TryTake(usage_->shared_regions, 1, limits_.max_shared_regions, lease.place) &&
      TryTake(usage_->shared_bytes, bytes, limits_.max_shared_memory, lease.bytes)) {
    return lease;
  }
  return Refuse(Refusal::kSharedMemory,
                absl::UnavailableError(
                    absl::StrCat("the server is busy: it has no room for a further region of ",
                                 bytes, " bytes (--max-shared-regions is ",
                                 limits_.max_shared_regions, ", and ", limit, "); release one")));
}

bool Admission::TryTake(std::atomic<int64_t>& in_use, int64_t amount, int64_t limit,
                        Lease& lease) const {
  int64_t seen = in_use;
  do {
    if (seen > limit - amount) return false;
  } while (!in_use.compare_exchange_weak(seen, seen + amount));
  lease.in_use_ = {usage_, &in_use};
  lease.amount_ = amount;
  return true;
}

absl::Status Admission::Refuse(Refusal reason, absl::Status status) {
  ++usage_->refusals[static_cast<size_t>(reason)];
  return status;
}

absl::Status Admission::RefuseForLackOfPlaces() {
  return Refuse(Refusal::kCalls,
                absl::UnavailableError(absl::StrCat(
                    "the server is busy: it is at its limit of calls in progress (--max-calls is ",
                    limits_.max_calls, "); retry")));
}

}  // namespace adaptpool::server
