#include "core/cpu/stream_runner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "adaptpool/status_macros.h"
#include "core/plan/selection.h"
#include "core/plan/working_memory.h"

namespace adaptpool::internal {
namespace {

// Enough to fill the lanes of a transposition.
int64_t ItemsTogether(const CpuPlan& plan) {
  const CpuGroup& group = plan.first_group;
  if (group.passes != Passes::kNarrowWindows) return 1;
  const int64_t rows = std::max<int64_t>(Volume(group.bins, 0, group.first_trailing), 1);
  return CeilDiv(plan.kernels.lanes, rows);
}

}  // namespace

StreamRunner::StreamRunner(const PreparedPlans& plans, std::span<const OutputBuffers> outputs,
                           const RunOptions& options, std::span<const std::byte> mask)
    : plans_(plans),
      runner_(plans, outputs, options, mask),
      total_(plans[0].geometry.input_bytes),
      element_bytes_(SizeOf(plans[0].geometry.input.dtype)) {
  for (size_t i = 0; i < plans.size(); ++i) {
    done_.push_back(plans[i].groups().size() > 0 ? 0 : total_);
    awaited_.push_back(AwaitedBytes(plans[i].geometry, ItemsTogether(plans[i])));
  }
}

absl::Status StreamRunner::Append(std::span<const std::byte> chunk) {
  while (staged_ > 0 && !chunk.empty()) {
    const int64_t wanted = NextBoundary() - received_;
    const auto part = chunk.first(std::min(std::ssize(chunk), wanted));
    chunk = chunk.subspan(part.size());
    std::memcpy(staging_.data() + staged_, part.data(), part.size());
    staged_ += std::ssize(part);
    received_ += std::ssize(part);
    if (std::ssize(part) < wanted) return absl::OkStatus();
    ADAPTPOOL_RETURN_IF_ERROR(PoolAndKeepRest(staging_.span().first(staged_)));
  }
  if (chunk.empty()) return absl::OkStatus();
  received_ += std::ssize(chunk);
  return PoolAndKeepRest(chunk);
}

// Where `plan`, having been run up to `byte`, can next go on.
int64_t StreamRunner::NextStop(size_t plan, int64_t byte) const {
  const BlockGrid& grid = plans_[plan].layout().blocks;
  if (!grid.splits()) return byte + std::min(awaited_[plan], total_ - byte);
  if (TakesSlices(plans_[plan].geometry)) {
    const int64_t item_bytes = plans_[plan].layout().input.elements * element_bytes_;
    return byte + std::min(awaited_[plan], item_bytes - byte % item_bytes);
  }
  return grid.ElementsOfBlock(byte / element_bytes_).end * element_bytes_;
}

// The first byte at which every plan can go on.
int64_t StreamRunner::NextBoundary() const {
  int64_t boundary = 0;
  for (size_t plan = 0; plan < plans_.size(); ++plan) {
    if (done_[plan] < total_) boundary = std::max(boundary, NextStop(plan, done_[plan]));
  }
  return boundary;
}

// The first byte that `plan` has yet to read.
int64_t StreamRunner::FirstNeeded(size_t plan) const {
  const PlanState& state = plans_[plan].geometry;
  const int64_t done = done_[plan];
  if (done == total_ || !TakesSlices(state)) return done;
  const int64_t item_bytes = state.layout().input.elements * element_bytes_;
  const int64_t slice_bytes = SliceBytes(state.layout());
  const int64_t item = done / item_bytes;
  return item * item_bytes +
         FirstNeededSlice(state, item, done % item_bytes / slice_bytes) * slice_bytes;
}

// Queues what `plan` can do next with the bytes received, if anything.
bool StreamRunner::Advance(size_t plan) {
  int64_t& done = done_[plan];
  if (done == total_ || NextStop(plan, done) > received_) return false;
  const int64_t item_bytes = plans_[plan].layout().input.elements * element_bytes_;
  if (done % item_bytes == 0 && received_ - done >= item_bytes) {
    const Range items = {done / item_bytes, received_ / item_bytes};
    runner_.AddItems(plan, items);
    done = items.end * item_bytes;
  } else if (TakesSlices(plans_[plan].geometry)) {
    const int64_t slice_bytes = SliceBytes(plans_[plan].layout());
    const int64_t item = done / item_bytes;
    const Range slices = {done % item_bytes / slice_bytes,
                          std::min(received_ - item * item_bytes, item_bytes) / slice_bytes};
    runner_.AddSlices(plan, item, slices);
    done += slices.size() * slice_bytes;
  } else {
    runner_.AddBlock(plan, done / element_bytes_);
    done = NextStop(plan, done);
  }
  return true;
}

// `bytes` are the last that were received, and hold all that any plan still needs.
absl::Status StreamRunner::PoolAndKeepRest(std::span<const std::byte> bytes) {
  runner_.SetInput(bytes, received_ - std::ssize(bytes));
  for (bool advanced = true; advanced;) {
    advanced = false;
    for (size_t plan = 0; plan < plans_.size(); ++plan) advanced |= Advance(plan);
    ADAPTPOOL_RETURN_IF_ERROR(runner_.Flush());
  }
  staged_ = 0;
  for (size_t plan = 0; plan < plans_.size(); ++plan) {
    staged_ = std::max(staged_, received_ - FirstNeeded(plan));
  }
  if (staged_ == 0) return absl::OkStatus();
  if (staging_.size() == 0) {
    ADAPTPOOL_ASSIGN_OR_RETURN(staging_, Buffer::Allocate(StagingBytes(plans_.plans())));
  }
  const std::byte* const kept = bytes.last(staged_).data();
  if (kept != staging_.data()) std::memmove(staging_.data(), kept, staged_);
  return absl::OkStatus();
}

}  // namespace adaptpool::internal
