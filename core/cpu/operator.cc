#include "adaptpool/operator.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/version.h"
#include "core/base/out_of_memory.h"
#include "core/cpu/operator_state.h"
#include "core/cpu/stream_runner.h"
#include "core/plan/axis_order.h"

namespace adaptpool {
namespace internal {
namespace {

// Two blocks, so that a stream copies little of it again.
constexpr int64_t kGatheredBytes = 2 * kBlockBytes;

std::vector<int> RowMajor(const TensorInfo& input) {
  std::vector<int> order(input.shape.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

PooledAxes AxesOf(const Plan& plan) { return {plan.first_axis(), plan.pooled_axes()}; }

absl::Status FindGivenMask(std::span<const Spec> specs, OperatorState& state) {
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!specs[i].mask || !specs[i].mask->given_at_run) continue;
    const TensorInfo& info = specs[i].mask->tensor.info;
    if (state.mask && state.mask->info != info) {
      return absl::InvalidArgumentError(absl::StrCat(
          "specs[", i, "].mask is given_at_run, but its dtype or shape is not an earlier one's"));
    }
    state.mask = {info, MaskReader(info, AxesOf(state.plans[i]), state.order)};
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const OperatorState>> Prepare(const TensorInfo& input,
                                                             std::span<const Spec> specs,
                                                             const Storage& storage) {
  // Errors must speak of the caller's own axes, so the specs are first planned as they are.
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Plan> plans, CreatePlans(input, specs));
  const std::vector<int64_t> strides =
      storage.strides.empty() ? DenseStrides(input) : storage.strides;
  if (strides.size() != input.shape.size() ||
      StridedReader(1, input.shape, strides).extent() > INT64_MAX / 2) {
    return absl::InvalidArgumentError(absl::StrCat("strides is ", FormatShape(strides),
                                                   ", which the input ", FormatShape(input.shape),
                                                   " cannot have"));
  }
  const PooledAxes pooled = AxesOf(plans[0]);
  const bool share_axes = std::ranges::all_of(plans, [&](const Plan& plan) {
    return plan.first_axis() == pooled.first && plan.pooled_axes() == pooled.count;
  });
  const std::vector<int> order =
      share_axes ? MemoryOrder(input.shape, strides, pooled, specs) : RowMajor(input);
  const TensorInfo in_memory = {input.dtype, Permuted(input.shape, order)};
  std::vector<Plan> moved = plans;
  for (size_t i = 0; !std::ranges::is_sorted(order) && i < specs.size(); ++i) {
    ADAPTPOOL_ASSIGN_OR_RETURN(moved[i],
                               Plan::Create(in_memory, TransposeSpec(specs[i], pooled, order)));
  }
  auto state =
      std::make_shared<OperatorState>(plans, moved, order,
                                      StridedReader(SizeOf(input.dtype), in_memory.shape,
                                                    Permuted(strides, order), storage.big_endian));
  ADAPTPOOL_RETURN_IF_ERROR(FindGivenMask(specs, *state));
  return state;
}

absl::Status GatherAndRun(const OperatorState& state, std::span<const std::byte> input,
                          std::span<const OutputBuffers> outputs, const RunOptions& options,
                          std::span<const std::byte> entries) {
  const int64_t total = state.prepared[0].geometry.input_bytes;
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(std::min(total, kGatheredBytes)));
  StreamRunner stream(state.prepared, outputs, options, entries);
  while (stream.remaining() > 0) {
    const auto piece = buffer.span().first(std::min(stream.remaining(), kGatheredBytes));
    state.reader.Read(input, stream.received(), piece);
    ADAPTPOOL_RETURN_IF_ERROR(stream.Append(piece));
  }
  return absl::OkStatus();
}

std::string DescribePlan(const PreparedPlans& plans, size_t index) {
  const PreparedPlan& plan = plans[index];
  const Layout& layout = plan.layout();
  std::string text = "no tile";
  plans.ForEachTask(index, {0, layout.items}, [&](const Task& task) {
    const CpuGroup group = plan.Group(task.group);
    const Box& bins = task.tile.bins;
    const auto used = [&](const PerAxis<int64_t>& lengths) {
      return FormatShape(std::span(lengths).subspan(layout.first_axis));
    };
    text = absl::StrCat(TileReducer().Describe({plan, task.group, group, task.tile},
                                               layout.blocks.Block(FirstPoint(task.blocks))),
                        "; a tile makes ",
                        used({bins[0].size(), bins[1].size(), bins[2].size(), bins[3].size()}),
                        " of ", used(layout.output.length), " in ", task.tile.items.size(), " of ",
                        layout.items, " items, each ", used(layout.input.length));
    return false;
  });
  return text;
}

}  // namespace

absl::StatusOr<std::span<const std::byte>> GivenMask::Entries(std::span<const std::byte> elements,
                                                              Buffer& held) const {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(info, elements.size(), "mask"));
  if (reader.is_dense() && SizeOf(info.dtype) == 1) return elements;
  const size_t count = elements.size() / SizeOf(info.dtype);
  ADAPTPOOL_ASSIGN_OR_RETURN(held,
                             Buffer::Allocate(count + (reader.is_dense() ? 0 : elements.size())));
  if (!reader.is_dense()) {
    reader.Read(elements, 0, held.span().subspan(count));
    elements = held.span().subspan(count);
  }
  NarrowMask(info.dtype, elements, held.data());
  return held.span().first(count);
}

OperatorState::OperatorState(std::span<const Plan> callers, std::span<const Plan> in_memory,
                             std::vector<int> its_order, StridedReader its_reader)
    : plans(callers.begin(), callers.end()),
      prepared(in_memory),
      order(std::move(its_order)),
      reader(std::move(its_reader)) {
  bool fit = reader.is_dense();
  for (size_t i = 0; fit && i < prepared.size(); ++i) {
    fit = prepared.ForEachTask(i, {0, prepared[i].layout().items}, [&](const Task& task) {
      tasks.push_back(task);
      return tasks.size() < kMaxTasks;
    });
  }
  if (!fit) tasks = std::vector<Task>();
  SortByInput(tasks);
}

absl::Status OperatorState::Run(std::span<const std::byte> input,
                                std::span<const OutputBuffers> outputs, const RunOptions& options,
                                std::span<const std::byte> entries) const {
  if (!reader.is_dense()) return GatherAndRun(*this, input, outputs, options, entries);
  TileRunner runner(prepared, outputs, options, entries);
  runner.SetInput(input, 0);
  if (!tasks.empty()) return runner.Run(tasks);
  for (size_t i = 0; i < prepared.size(); ++i) runner.AddItems(i, {0, prepared[i].layout().items});
  return runner.Flush();
}

}  // namespace internal

Operator::Operator(std::shared_ptr<const internal::OperatorState> state)
    : state_(std::move(state)) {}

absl::StatusOr<Operator> Operator::Create(const TensorInfo& input, std::span<const Spec> specs,
                                          const Storage& storage) {
  ADAPTPOOL_ASSIGN_OR_RETURN(auto state, internal::CatchOutOfMemory([&] {
                               return internal::Prepare(input, specs, storage);
                             }));
  return Operator(std::move(state));
}

absl::StatusOr<Operator> Operator::Create(std::span<const Plan> plans) {
  ADAPTPOOL_RETURN_IF_ERROR(internal::PreparedPlans::Check(plans));
  const TensorInfo& input = plans[0].input();
  return internal::CatchOutOfMemory([&]() -> absl::StatusOr<Operator> {
    return Operator(std::make_shared<internal::OperatorState>(
        plans, plans, internal::RowMajor(input),
        internal::StridedReader(SizeOf(input.dtype), input.shape, DenseStrides(input))));
  });
}

std::span<const Plan> Operator::plans() const { return state_->plans; }
std::span<const int> Operator::axis_order() const { return state_->order; }

std::span<const std::byte> Operator::InputBytes(const std::byte* first_element) const {
  return {first_element - state_->reader.origin(), static_cast<size_t>(state_->reader.extent())};
}

absl::Status Operator::Run(std::span<const std::byte> input, std::span<const OutputBuffers> outputs,
                           const RunOptions& options, std::span<const std::byte> mask) const {
  const internal::OperatorState& state = *state_;
  ADAPTPOOL_RETURN_IF_ERROR(state.prepared.CheckOutputs(outputs));
  if (std::ssize(input) != state.reader.extent()) {
    if (state.reader.is_dense()) return CheckByteSize(state.plans[0].input(), input.size());
    return absl::InvalidArgumentError(absl::StrCat(
        "input.data has ", input.size(), " bytes, but its strides span ", state.reader.extent()));
  }
  Buffer held;
  if (state.mask) {
    ADAPTPOOL_ASSIGN_OR_RETURN(mask, state.mask->Entries(mask, held));
  }
  return internal::CatchOutOfMemory([&] { return state.Run(input, outputs, options, mask); });
}

std::string Operator::Describe() const {
  std::string text;
  for (size_t i = 0; i < state_->plans.size(); ++i) {
    absl::StrAppend(&text, i > 0 ? "\n" : "", SimdTarget(), ": ",
                    state_->reader.is_dense() ? "" : "a gathered copy, then ",
                    internal::DescribePlan(state_->prepared, i));
  }
  return text;
}

}  // namespace adaptpool
