#include "adaptpool/plan.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/base/out_of_memory.h"
#include "core/plan/plan_state.h"
#include "core/plan/selection.h"
#include "core/plan/validation.h"

namespace adaptpool {
namespace internal {
namespace {

Windows WindowsOfAxis(const Spec& spec, int axis, int64_t length) {
  // Each group replaces these.
  if (!spec.spans.empty()) return Windows::Adaptive(length, std::ssize(spec.spans[axis]));
  if (spec.kernel.empty()) {
    const int64_t size = spec.output_size[axis];
    return (spec.windows == WindowRule::kArea ? Windows::Area : Windows::Adaptive)(
        length, size == kKeepSize ? length : size);
  }
  return Windows::Fixed(length, FixedAxisOf(spec, axis));
}

absl::Status DescribeOutputs(const Spec& spec, std::span<const Windows> pooled, PlanState& plan) {
  plan.output = {plan.summing.output, plan.input.shape};
  for (int axis = 0; axis < plan.pooled_axes; ++axis) {
    plan.output.shape[plan.first_axis + axis] = pooled[axis].outputs();
  }
  if (spec.regions) plan.output.shape[0] = std::ssize(*spec.regions);
  if (spec.return_indices) plan.indices = {spec.index_dtype, plan.output.shape};
  if (spec.return_counts) plan.counts = {DType::kInt64, plan.output.shape};

  const absl::StatusOr<int64_t> output_bytes = ByteSize(plan.output);
  const absl::StatusOr<int64_t> index_bytes = plan.indices ? ByteSize(*plan.indices) : 0;
  const absl::StatusOr<int64_t> count_bytes = plan.counts ? ByteSize(*plan.counts) : 0;
  if (!output_bytes.ok() || !index_bytes.ok() || !count_bytes.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(WindowField(spec), " gives the shape ",
                                                   FormatShape(plan.output.shape),
                                                   ", whose size in bytes overflows 64 bits"));
  }
  plan.output_bytes = *output_bytes;
  plan.index_bytes = *index_bytes;
  plan.count_bytes = *count_bytes;
  return absl::OkStatus();
}

constexpr int64_t kMostKeptChannels = 4;
constexpr int64_t kLeastKeptRow = 32;

ItemGroups MakeGroups(const PlanState& plan, const Spec& spec, std::span<const Windows> pooled,
                      std::vector<ScaledRegion> regions, int64_t block_bytes) {
  const std::span<const int64_t> shape = plan.input.shape;
  const bool keeps_axes = spec.regions || !spec.spans.empty();
  const bool may_drop_axes = !spec.return_indices && !keeps_axes && !spec.mask;
  const bool dilated =
      std::ranges::any_of(pooled, [](const Windows& axis) { return axis.dilation() > 1; });
  const int64_t channels = Product(shape.subspan(plan.first_axis + plan.pooled_axes));
  // Cells that are counted or widened pass through scratch. The first pass makes one row of a
  // window's many, but merged they would be a single row that outgrows the caches.
  const bool needs_short_rows =
      KeepsRows(plan) && channels <= kMostKeptChannels && pooled.back().length() >= kLeastKeptRow;
  const Layout layout =
      MakeLayout(Product(shape.first(plan.first_axis)), pooled, channels, SizeOf(plan.input.dtype),
                 block_bytes,
                 {.merge_global_axes =
                      !keeps_axes && !dilated && !needs_short_rows && !plan.summing.has_shares,
                  .drop_leading_identity = may_drop_axes && !spec.lengths,
                  .drop_trailing_identity = may_drop_axes});
  if (spec.lengths) return ItemGroups::WithLengths(layout, *spec.lengths, plan.summing.has_shares);
  if (!spec.spans.empty()) return ItemGroups::WithSpans(layout, spec.spans);
  if (!spec.regions) return ItemGroups::Uniform(layout);
  return ItemGroups::WithRegions(layout, shape[0], std::move(regions),
                                 plan.input.dtype == DType::kFloat64);
}

absl::Status BuildPlan(const TensorInfo& input, const Spec& spec, int64_t block_bytes,
                       PlanState& plan) {
  plan.input = input;
  plan.reduction = spec.reduction;
  ADAPTPOOL_ASSIGN_OR_RETURN(plan.input_bytes, ByteSize(input));
  ADAPTPOOL_ASSIGN_OR_RETURN(const PooledAxes axes, ValidateSpec(input, spec));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<ScaledRegion> regions,
                             ScaleRegions(spec, input.shape[0], input.dtype == DType::kFloat64));
  ADAPTPOOL_ASSIGN_OR_RETURN(plan.filter, CellFilter::Create(input, spec, axes));
  plan.first_axis = axes.first;
  plan.pooled_axes = axes.count;

  std::array<Windows, kMaxPooledAxes> storage;
  const std::span<Windows> pooled = std::span(storage).first(axes.count);
  for (int axis = 0; axis < axes.count; ++axis) {
    pooled[axis] = WindowsOfAxis(spec, axis, input.shape[axes.first + axis]);
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(plan.summing, Summing::Create(input, spec, axes, pooled));
  ADAPTPOOL_RETURN_IF_ERROR(DescribeOutputs(spec, pooled, plan));
  if (plan.output_bytes == 0) return absl::OkStatus();

  const bool in_integers = plan.summing.lanes == DType::kInt64;
  const bool averages = spec.reduction == Reduction::kAvg;
  plan.min_count = std::max<int64_t>(spec.min_count, 1);
  plan.counts_cells = plan.filter.leaves_out() || spec.weights || plan.counts ||
                      plan.min_count > 1 || (in_integers && (averages || SizeOf(input.dtype) < 8));
  plan.has_extra_sums =
      averages && plan.counts_cells && (in_integers || plan.summing.has_factors());
  plan.groups = MakeGroups(plan, spec, pooled, std::move(regions), block_bytes);
  plan.counts_cells |= WindowsMaySkipBlocks(plan.layout());
  plan.empty_window_bits = EmptyWindowBits(plan.output.dtype, spec);
  const bool adaptive = !spec.output_size.empty() && !spec.regions && !plan.summing.has_shares;
  int64_t read =
      SaturatingAdd(adaptive ? Product(input.shape) : plan.groups.Work(), plan.groups.SetupWork());
  if (Selects(spec.reduction)) {
    plan.widest = plan.groups.Widest();
    read = SaturatingMul(read, kSelectionWork);
  } else if (Overlap(plan.layout()) >= kSlidOverlap) {
    read = std::min(read, SlidingWork(plan.layout()));
  }
  plan.work = SaturatingAdd(read, Product(plan.output.shape));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> CreatePlan(const TensorInfo& input, const Spec& spec, int64_t block_bytes) {
  auto state = std::make_shared<PlanState>();
  ADAPTPOOL_RETURN_IF_ERROR(BuildPlan(input, spec, block_bytes, *state));
  return Plan(std::move(state));
}

}  // namespace internal

Plan::Plan(std::shared_ptr<const internal::PlanState> state) : state_(std::move(state)) {}

absl::StatusOr<Plan> Plan::Create(const TensorInfo& input, const Spec& spec) {
  return internal::CatchOutOfMemory(
      [&] { return internal::CreatePlan(input, spec, internal::kBlockBytes); });
}

const TensorInfo& Plan::input() const { return state_->input; }
const TensorInfo& Plan::output() const { return state_->output; }
const std::optional<TensorInfo>& Plan::indices() const { return state_->indices; }
const std::optional<TensorInfo>& Plan::counts() const { return state_->counts; }
int Plan::first_axis() const { return state_->first_axis; }
int Plan::pooled_axes() const { return state_->pooled_axes; }

Cost Plan::cost() const {
  using internal::SaturatingAdd;
  const int64_t extras = SaturatingAdd(state_->index_bytes, state_->count_bytes);
  return {SaturatingAdd(state_->output_bytes, extras), state_->work};
}

absl::StatusOr<std::vector<Plan>> CreatePlans(const TensorInfo& input,
                                              std::span<const Spec> specs) {
  if (specs.empty()) return absl::InvalidArgumentError("specs is empty; expected one or more");
  std::vector<Plan> plans;
  plans.reserve(specs.size());
  for (const Spec& spec : specs) {
    absl::StatusOr<Plan> plan = Plan::Create(input, spec);
    if (!plan.ok()) {
      if (absl::StartsWith(plan.status().message(), "input")) return plan.status();
      return absl::Status(plan.status().code(),
                          absl::StrCat("specs[", plans.size(), "].", plan.status().message()));
    }
    plans.push_back(*std::move(plan));
  }
  return plans;
}

Cost TotalCost(std::span<const Plan> plans) {
  Cost total;
  for (const Plan& plan : plans) {
    total.output_bytes = internal::SaturatingAdd(total.output_bytes, plan.cost().output_bytes);
    total.work = internal::SaturatingAdd(total.work, plan.cost().work);
  }
  return total;
}

}  // namespace adaptpool
