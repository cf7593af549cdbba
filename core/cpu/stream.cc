#include "adaptpool/stream.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/base/out_of_memory.h"
#include "core/cpu/stream_runner.h"

namespace adaptpool {

struct Stream::State {
  State(std::span<const Plan> its_plans, std::span<const OutputBuffers> its_outputs,
        const RunOptions& options)
      : plans(its_plans),
        outputs(its_outputs.begin(), its_outputs.end()),
        runner(plans, outputs, options) {}

  absl::Status WrongSize(const char* what, int64_t bytes) const {
    const internal::PlanState& plan = plans[0].geometry;
    return absl::InvalidArgumentError(
        absl::StrCat("input.data ", what, bytes, " bytes, but ", DTypeName(plan.input.dtype), " ",
                     FormatShape(plan.input.shape), " takes ", plan.input_bytes));
  }

  internal::PreparedPlans plans;
  std::vector<OutputBuffers> outputs;
  internal::StreamRunner runner;
  absl::Status status;
};

absl::StatusOr<Stream> Stream::Create(std::span<const Plan> plans,
                                      std::span<const OutputBuffers> outputs,
                                      const RunOptions& options) {
  ADAPTPOOL_RETURN_IF_ERROR(internal::PreparedPlans::Check(plans));
  return internal::CatchOutOfMemory([&]() -> absl::StatusOr<Stream> {
    auto state = std::make_unique<State>(plans, outputs, options);
    ADAPTPOOL_RETURN_IF_ERROR(state->plans.CheckOutputs(outputs));
    return Stream(std::move(state));
  });
}

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

absl::Status Stream::Append(std::span<const std::byte> chunk) {
  State& state = *state_;
  if (!state.status.ok()) return state.status;
  state.status = std::ssize(chunk) > remaining()
                     ? state.WrongSize("has at least ", state.runner.received() + std::ssize(chunk))
                     : internal::CatchOutOfMemory([&] { return state.runner.Append(chunk); });
  return state.status;
}

absl::Status Stream::Finish() {
  if (remaining() > 0)
    state_->status.Update(state_->WrongSize("ended after ", state_->runner.received()));
  return state_->status;
}

int64_t Stream::remaining() const { return state_->runner.remaining(); }

}  // namespace adaptpool
