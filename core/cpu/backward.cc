// Operator::Backward and Unpool.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/gradient.h"
#include "adaptpool/operator.h"
#include "adaptpool/status_macros.h"
#include "core/cpu/gradient/scatter.h"
#include "core/cpu/operator_state.h"
#include "core/cpu/tile_runner.h"

namespace adaptpool {
namespace internal {
namespace {

// Elements that a thread unpools at a time.
constexpr int64_t kUnpooledElements = 1 << 15;

absl::Status CheckElements(const char* field, const TensorInfo& info,
                           std::span<const std::byte> bytes) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(info, bytes.size(), field));
  if (reinterpret_cast<uintptr_t>(bytes.data()) % SizeOf(info.dtype) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, " is not aligned for ", DTypeName(info.dtype)));
}

absl::Status CheckHasGradient(const PlanState& plan) {
  const bool adds = Adds(plan.reduction);
  if (Selects(plan.reduction)) {
    return Invalid("reduction is ", plan.reduction == Reduction::kMode ? "mode" : "median",
                   ", which has no gradient");
  }
  if (!IsFloat(plan.input.dtype)) {
    return absl::InvalidArgumentError(absl::StrCat("input is ", DTypeName(plan.input.dtype),
                                                   ", but only floats have a gradient"));
  }
  if (adds && plan.filter.ignored != BitRange()) {
    return absl::InvalidArgumentError(
        "ignore is set, but the gradient of an avg or sum does not read the input; use a mask");
  }
  if (plan.summing.has_factors() || plan.output.dtype != plan.input.dtype) {
    return Invalid(plan.summing.weights      ? "weights"
                   : plan.summing.has_shares ? "windows"
                                             : "output_dtype",
                   " is set, but a pool with it has no gradient");
  }
  if (!adds && !plan.indices) {
    return absl::InvalidArgumentError(
        "return_indices is unset, but the gradient of a max or min needs the indices");
  }
  return absl::OkStatus();
}

// `run(i)` does part i of `count`, and returns what Scatter::Run does.
template <class Part>
absl::Status RunScatter(const Scatter& scatter, int64_t items, int64_t count,
                        const RunOptions& options, Part run) {
  Scheduler scheduler(options, items * (scatter.outputs + scatter.positions) * scatter.channels);
  std::atomic<bool> in_range = true;
  scheduler.ForEachIndex(count, [&](int64_t i) {
    if (!run(i)) in_range = false;
  });
  if (in_range) return scheduler.status();
  return absl::InvalidArgumentError(absl::StrCat("indices holds ", scatter.FirstWrongIndex(items),
                                                 ", but the pooled axes have ", scatter.positions,
                                                 " cells"));
}

absl::Status ScatterGradient(const PlanState& plan, const std::byte* outputs,
                             const std::byte* indices, std::byte* inputs,
                             const RunOptions& options) {
  const Layout& layout = plan.layout();
  const int64_t channels = layout.input.length[kChannels];
  const Scatter scatter = {.dtype = plan.input.dtype,
                           .index_dtype = plan.indices->dtype,
                           .outputs = layout.output.elements / channels,
                           .positions = layout.input.elements / channels,
                           .channels = channels,
                           .values = outputs,
                           .indices = indices,
                           .result = inputs,
                           .adds = GradientKernelsOf(plan.input.dtype),
                           .skips_empty = plan.counts_cells || plan.groups.MayHaveGaps()};
  // The windows tell which outputs a part of an item needs, unless those are out of order.
  const int axis = layout.first_axis;
  const ItemGroups& groups = plan.groups;
  const InputTiles tiles(groups, !groups.has_spans() || !groups[0].expands);
  const auto scaled = [&](Range range, const Shape& shape) {
    return Range{range.begin * shape.stride[axis] / channels,
                 range.end * shape.stride[axis] / channels};
  };
  const int64_t items = Product(plan.output.shape) / layout.output.elements;
  return RunScatter(scatter, items, tiles.size(), options, [&](int64_t i) {
    const InputTile tile = tiles[i];
    const bool whole = tile.positions.size() == layout.input.length[axis];
    absl::InlinedVector<Scatter::Outputs, 1> sources;
    // All the groups of spans share their outputs.
    const Range reading = groups.has_spans() ? Range{0, 1} : groups.Reading(tile.items);
    for (int64_t index = reading.begin; index < reading.end; ++index) {
      const ItemGroup group = groups[index];
      const Range bins = whole ? Range{0, layout.output.length[axis]}
                               : group.windows[axis].BinsOverlapping(tile.positions);
      sources.push_back({group.OutputItemOf(tile.items.begin), scaled(bins, layout.output)});
    }
    return scatter.Run(tile.items, scaled(tile.positions, layout.input), sources);
  });
}

// Counts do not depend on the input, so `zeros` of its shape stand in for it.
absl::StatusOr<Tensor> CountCells(const PlanState& plan, std::span<std::byte> zeros,
                                  const RunOptions& options, std::span<const std::byte> mask) {
  const auto counting = std::make_shared<PlanState>(plan);
  counting->counts = {DType::kInt64, plan.output.shape};
  ADAPTPOOL_ASSIGN_OR_RETURN(counting->count_bytes, ByteSize(*counting->counts));
  const Plan counter(counting);
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults({&counter, 1}));
  std::ranges::fill(zeros, std::byte{0});
  const PreparedPlans prepared({&counter, 1});
  const OutputBuffers buffers = results[0].buffers();
  TileRunner runner(prepared, {&buffers, 1}, options, mask);
  runner.SetInput(zeros, 0);
  runner.AddItems(0, {0, plan.layout().items});
  ADAPTPOOL_RETURN_IF_ERROR(runner.Flush());
  return std::move(results[0].counts).value_or(Tensor());
}

absl::Status SpreadGradient(const OperatorState& state, const std::byte* outputs,
                            std::span<const std::byte> counts, std::span<std::byte> inputs,
                            const RunOptions& options, std::span<const std::byte> mask) {
  const PlanState& plan = state.prepared[0].geometry;
  SpreadJob job = {
      plan,         GradientKernelsOf(plan.input.dtype), outputs, nullptr, plan.filter.MaskOr(mask),
      inputs.data()};
  Tensor counted;
  if (plan.min_count > 1 || (plan.filter.has_mask() && plan.reduction == Reduction::kAvg)) {
    if (counts.empty()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(counted, CountCells(plan, inputs, options, mask));
      counts = counted.data.span();
    }
    ADAPTPOOL_RETURN_IF_ERROR(CheckElements("counts", {DType::kInt64, plan.output.shape}, counts));
    job.counts = reinterpret_cast<const int64_t*>(counts.data());
  }
  const InputTiles tiles(plan.groups, /*cuts_items=*/true);
  Scheduler scheduler(
      options, SaturatingAdd(plan.work, plan.layout().items * plan.layout().input.elements) / 2);
  scheduler.ForEachIndex(tiles.size(),
                         [&](int64_t i) { state.spreaders.Take()->Run(job, tiles[i]); });
  return scheduler.status();
}

}  // namespace
}  // namespace internal

absl::Status Operator::Backward(std::span<const std::byte> output_gradient,
                                std::span<const std::byte> saved,
                                std::span<std::byte> input_gradient, const RunOptions& options,
                                std::span<const std::byte> mask) const {
  using internal::CheckElements;
  if (plans().size() != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("specs has ", plans().size(), " entries, but a gradient is that of one"));
  }
  const internal::PlanState& plan = state_->prepared[0].geometry;
  ADAPTPOOL_RETURN_IF_ERROR(internal::CheckHasGradient(plan));
  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("output_gradient", plan.output, output_gradient));
  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("input_gradient", plan.input, input_gradient));
  if (plan.groups.size() == 0) {
    std::ranges::fill(input_gradient, std::byte{0});
    return absl::OkStatus();
  }
  if (plan.indices) {
    ADAPTPOOL_RETURN_IF_ERROR(CheckElements("indices", *plan.indices, saved));
    return internal::ScatterGradient(plan, output_gradient.data(), saved.data(),
                                     input_gradient.data(), options);
  }
  Buffer held;
  if (state_->mask) {
    ADAPTPOOL_ASSIGN_OR_RETURN(mask, state_->mask->Entries(mask, held));
  }
  return internal::CatchOutOfMemory([&] {
    return internal::SpreadGradient(*state_, output_gradient.data(), saved, input_gradient, options,
                                    mask);
  });
}

absl::Status Unpool(const TensorView& values, const TensorView& indices, int first_axis,
                    std::span<const int64_t> size, std::span<std::byte> result,
                    const RunOptions& options) {
  using internal::CheckElements;
  using internal::Product;
  ADAPTPOOL_RETURN_IF_ERROR(internal::CheckAxisCount("size", size.size()));
  if (first_axis < 0 || first_axis + size.size() > values.info.shape.size()) {
    return absl::InvalidArgumentError(absl::StrCat("size is ", FormatShape(size), " from axis ",
                                                   first_axis, ", but values is ",
                                                   FormatShape(values.info.shape)));
  }
  if (indices.info.shape != values.info.shape ||
      (indices.info.dtype != DType::kInt64 && indices.info.dtype != DType::kInt32)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "indices is ", DTypeName(indices.info.dtype), " ", FormatShape(indices.info.shape),
        ", but must be int64 or int32 ", FormatShape(values.info.shape)));
  }
  TensorInfo info = values.info;
  std::ranges::copy(size, info.shape.begin() + first_axis);
  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("values", values.info, values.data));
  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("indices", indices.info, indices.data));
  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("result", info, result));
  if (values.data.empty() && result.empty()) return absl::OkStatus();
  const std::span<const int64_t> shape = values.info.shape;
  const int64_t items = Product(shape.first(first_axis));
  const internal::Scatter scatter = {.dtype = info.dtype,
                                     .index_dtype = indices.info.dtype,
                                     .outputs = Product(shape.subspan(first_axis, size.size())),
                                     .positions = Product(size),
                                     .channels = Product(shape.subspan(first_axis + size.size())),
                                     .values = values.data.data(),
                                     .indices = indices.data.data(),
                                     .result = result.data()};
  const int64_t step = internal::CeilDiv(internal::kUnpooledElements,
                                         (scatter.outputs + scatter.positions) * scatter.channels);
  return internal::RunScatter(
      scatter, items, internal::CeilDiv(items, step), options, [&](int64_t i) {
        return scatter.Run({i * step, std::min((i + 1) * step, items)}, {0, scatter.positions},
                           {{{i * step, {0, scatter.outputs}}}});
      });
}

}  // namespace adaptpool
