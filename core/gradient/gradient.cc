#include "adaptpool/gradient.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/gradient/scatter.h"
#include "core/gradient/spread.h"
#include "core/plan/layout.h"
#include "core/plan/validation.h"

namespace adaptpool {
namespace {

absl::Status CheckElements(const char* field, const TensorInfo& info,
                           std::span<const std::byte> bytes) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(info, bytes.size(), field));
  if (reinterpret_cast<uintptr_t>(bytes.data()) % SizeOf(info.dtype) == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, " is not aligned for ", DTypeName(info.dtype)));
}

// `values` and `indices` have one shape, which differs from `result` only on `axes`.
internal::Scatter MakeScatter(const TensorInfo& values, const TensorInfo& result,
                              internal::PooledAxes axes) {
  const std::span<const int64_t> shape = values.shape;
  return {.dtype = values.dtype,
          .items = internal::Product(shape.first(axes.first)),
          .outputs = internal::Product(shape.subspan(axes.first, axes.count)),
          .positions = internal::Product(std::span(result.shape).subspan(axes.first, axes.count)),
          .channels = internal::Product(shape.subspan(axes.first + axes.count))};
}

absl::Status CheckHasGradient(const internal::PlanState& plan) {
  const bool adds = internal::Adds(plan.reduction);
  if (!IsFloat(plan.input.dtype)) {
    return absl::InvalidArgumentError(absl::StrCat("input is ", DTypeName(plan.input.dtype),
                                                   ", but only floats have a gradient"));
  }
  if (plan.groups.has_regions()) return absl::InvalidArgumentError("regions have no gradient");
  if (adds && plan.filter.ignored != internal::BitRange()) {
    return absl::InvalidArgumentError(
        "ignore is set, but the gradient of an avg or sum does not read the input; use a mask");
  }
  if (!adds && !plan.indices) {
    return absl::InvalidArgumentError(
        "return_indices is unset, but the gradient of a max or min needs the indices");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Gradient(const Plan& plan, std::span<const std::byte> output_gradient,
                      std::span<const std::byte> indices, std::span<std::byte> input_gradient,
                      const RunOptions& options) {
  const internal::PlanState& state = plan.state();
  ADAPTPOOL_RETURN_IF_ERROR(CheckHasGradient(state));
  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("output_gradient", state.output, output_gradient));
  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("input_gradient", state.input, input_gradient));
  if (state.groups.size() == 0) {
    std::ranges::fill(input_gradient, std::byte{0});
    return absl::OkStatus();
  }
  if (!state.indices)
    return internal::Spread(state, output_gradient.data(), input_gradient.data(), options);

  ADAPTPOOL_RETURN_IF_ERROR(CheckElements("indices", *state.indices, indices));
  internal::Scatter scatter =
      MakeScatter(state.output, state.input, {state.first_axis, state.pooled_axes});
  scatter.index_dtype = state.indices->dtype;
  scatter.adds = true;
  scatter.skips_empty = state.counts_cells || state.groups.MayHaveGaps();
  return scatter.Run(output_gradient.data(), indices.data(), input_gradient.data(), options);
}

absl::Status Unpool(const TensorView& values, const TensorView& indices, int first_axis,
                    std::span<const int64_t> size, std::span<std::byte> result,
                    const RunOptions& options) {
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
  internal::Scatter scatter =
      MakeScatter(values.info, info, {first_axis, static_cast<int>(size.size())});
  scatter.index_dtype = indices.info.dtype;
  return scatter.Run(values.data.data(), indices.data.data(), result.data(), options);
}

}  // namespace adaptpool
