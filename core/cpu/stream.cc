#include "adaptpool/stream.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/buffer.h"
#include "adaptpool/status_macros.h"
#include "core/base/out_of_memory.h"
#include "core/cpu/tile_runner.h"
#include "core/plan/working_memory.h"

namespace adaptpool {
namespace {

// Enough to fill the lanes of a transposition.
int64_t ItemsTogether(const internal::CpuPlan& plan) {
  const internal::CpuGroup& group = plan.first_group;
  if (group.passes != internal::Passes::kNarrowWindows) return 1;
  const int64_t rows = std::max<int64_t>(Volume(group.bins, 0, group.first_trailing), 1);
  return internal::CeilDiv(plan.kernels.lanes, rows);
}

}  // namespace

// Each plan has been run on the input up to a boundary between its blocks. The bytes from the
// earliest such boundary on are kept in `staging_`.
class Stream::State {
 public:
  State(std::span<const Plan> plans, std::span<const OutputBuffers> outputs,
        const RunOptions& options)
      : plans_(plans.begin(), plans.end()),
        outputs_(outputs.begin(), outputs.end()),
        runner_(plans_, outputs_, options),
        total_(plans[0].state().input_bytes),
        element_bytes_(SizeOf(plans[0].input().dtype)) {
    for (const internal::CpuPlan& plan : runner_.plans()) {
      done_.push_back(plan.groups().size() > 0 ? 0 : total_);
      awaited_.push_back(internal::AwaitedBytes(plan.geometry, ItemsTogether(plan)));
    }
  }

  absl::Status Append(std::span<const std::byte> chunk) {
    if (status_.ok()) status_ = internal::CatchOutOfMemory([&] { return Consume(chunk); });
    return status_;
  }

  absl::Status Finish() {
    if (status_.ok() && received_ < total_) status_ = WrongSize("ended after ", received_);
    return status_;
  }

  int64_t remaining() const { return total_ - received_; }

 private:
  absl::Status WrongSize(const char* what, int64_t bytes) const {
    const TensorInfo& input = plans_[0].input();
    return absl::InvalidArgumentError(absl::StrCat("input.data ", what, bytes, " bytes, but ",
                                                   DTypeName(input.dtype), " ",
                                                   FormatShape(input.shape), " takes ", total_));
  }

  absl::Status Consume(std::span<const std::byte> chunk) {
    if (std::ssize(chunk) > remaining()) {
      return WrongSize("has at least ", received_ + std::ssize(chunk));
    }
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
  int64_t NextStop(size_t plan, int64_t byte) const {
    const internal::BlockGrid& grid = plans_[plan].state().layout().blocks;
    if (!grid.splits()) return byte + std::min(awaited_[plan], total_ - byte);
    return grid.ElementsOfBlock(byte / element_bytes_).end * element_bytes_;
  }

  // The first byte at which every plan can go on.
  int64_t NextBoundary() const {
    int64_t boundary = 0;
    for (size_t plan = 0; plan < plans_.size(); ++plan) {
      if (done_[plan] < total_) boundary = std::max(boundary, NextStop(plan, done_[plan]));
    }
    return boundary;
  }

  // Queues what `plan` can do next with the bytes received, if anything.
  bool Advance(size_t plan) {
    int64_t& done = done_[plan];
    if (done == total_ || NextStop(plan, done) > received_) return false;
    const int64_t item_bytes = plans_[plan].state().layout().input.elements * element_bytes_;
    if (done % item_bytes == 0 && received_ - done >= item_bytes) {
      const internal::Range items = {done / item_bytes, received_ / item_bytes};
      runner_.AddItems(plan, items);
      done = items.end * item_bytes;
    } else {
      runner_.AddBlock(plan, done / element_bytes_);
      done = NextStop(plan, done);
    }
    return true;
  }

  // `bytes` are the last that were received, and hold all that any plan still needs.
  absl::Status PoolAndKeepRest(std::span<const std::byte> bytes) {
    runner_.SetInput(bytes, received_ - std::ssize(bytes));
    for (bool advanced = true; advanced;) {
      advanced = false;
      for (size_t plan = 0; plan < plans_.size(); ++plan) advanced |= Advance(plan);
      ADAPTPOOL_RETURN_IF_ERROR(runner_.Flush());
    }
    staged_ = std::max<int64_t>(received_ - std::ranges::min(done_), 0);
    if (staged_ == 0) return absl::OkStatus();
    if (staging_.size() == 0) {
      ADAPTPOOL_ASSIGN_OR_RETURN(staging_, Buffer::Allocate(internal::StagingBytes(plans_)));
    }
    std::memmove(staging_.data(), bytes.last(staged_).data(), staged_);
    return absl::OkStatus();
  }

  std::vector<Plan> plans_;
  std::vector<OutputBuffers> outputs_;
  internal::TileRunner runner_;
  int64_t total_;
  int64_t element_bytes_;
  int64_t received_ = 0;
  // Bytes, for each plan.
  std::vector<int64_t> done_;
  std::vector<int64_t> awaited_;
  Buffer staging_;
  int64_t staged_ = 0;
  absl::Status status_;
};

absl::StatusOr<Stream> Stream::Create(std::span<const Plan> plans,
                                      std::span<const OutputBuffers> outputs,
                                      const RunOptions& options) {
  ADAPTPOOL_RETURN_IF_ERROR(internal::TileRunner::Check(plans, outputs));
  return internal::CatchOutOfMemory([&]() -> absl::StatusOr<Stream> {
    return Stream(std::make_unique<State>(plans, outputs, options));
  });
}

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

absl::Status Stream::Append(std::span<const std::byte> chunk) { return state_->Append(chunk); }
absl::Status Stream::Finish() { return state_->Finish(); }
int64_t Stream::remaining() const { return state_->remaining(); }

}  // namespace adaptpool
