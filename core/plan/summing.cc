#include "core/plan/summing.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::internal {
namespace {

// Says which size does not divide its length, or nothing if all do.
std::string FindUneven(const Spec& spec, std::span<const Windows> pooled) {
  for (size_t axis = 0; !spec.regions && axis < spec.output_size.size(); ++axis) {
    const int64_t size = pooled[axis].outputs();
    const int64_t whole = pooled[axis].length();
    for (const int64_t length :
         axis == 0 && spec.lengths ? std::span(*spec.lengths) : std::span(&whole, 1)) {
      if (size == 0 || length % size == 0) continue;
      return absl::StrCat("output_size[", axis, "] is ", size, ", which does not divide ", length);
    }
  }
  return "";
}

absl::Status CheckFieldsApply(const Spec& spec) {
  for (const auto& [field, is_set] : {std::pair("output_dtype", spec.output_dtype.has_value()),
                                      {"windows", spec.windows.has_value()},
                                      {"weights", spec.weights.has_value()}}) {
    if (is_set && !Adds(spec.reduction))
      return Invalid(field, " is set, but it goes only with avg and sum");
  }
  if (spec.windows > WindowRule::kArea)
    return Invalid("windows is ", static_cast<int>(*spec.windows), "; expected overlap or area");
  if (spec.windows && (spec.output_size.empty() || spec.regions)) {
    return Invalid("windows is set, but it goes only with an adaptive pool, and not with ",
                   spec.regions ? "regions" : WindowField(spec));
  }
  if (spec.weights && spec.count_padding == true &&
      std::ranges::any_of(spec.padding, [](int64_t cells) { return cells > 0; })) {
    return Invalid("weights and count_padding are both set, but padding has no weight");
  }
  return absl::OkStatus();
}

absl::StatusOr<DType> ChooseOutput(DType input, const Spec& spec, bool has_factors) {
  const bool averages = spec.reduction == Reduction::kAvg;
  if (!spec.output_dtype) {
    if (IsFloat(input) || !Adds(spec.reduction)) return input;
    if (averages) return UsualLanes(input);
    if (spec.weights || spec.windows == WindowRule::kArea) return DType::kFloat64;
    return IsUnsigned(input) ? DType::kUInt64 : DType::kInt64;
  }
  const DType output = *spec.output_dtype;
  if (IsFloat(output)) return output;
  const bool may_round = averages && !IsFloat(input);
  if (!may_round || output != input) {
    return Invalid("output_dtype is ", DTypeName(output), ", but for ",
                   averages ? "an avg" : "a sum", " of ", DTypeName(input),
                   " it must be a float dtype", may_round ? " or the input's" : "");
  }
  if (has_factors && SizeOf(input) == 8) {
    return Invalid("output_dtype is ", DTypeName(output), ", but a mean with ",
                   spec.weights ? "weights" : "area windows",
                   " is computed in float64, which cannot give all of its digits; use float64");
  }
  return output;
}

// No window has more.
double CellsOfWidest(const Spec& spec, std::span<const Windows> pooled) {
  double cells = 1;
  for (size_t axis = 0; axis < pooled.size(); ++axis) {
    // A shorter axis may have wider windows.
    int64_t widest = spec.lengths ? SaturatingAdd(pooled[axis].widest(), 2) : pooled[axis].widest();
    if (spec.regions) widest = pooled[axis].length();
    if (!spec.spans.empty()) {
      widest = 0;
      for (const auto [start, end] : spec.spans[axis]) widest = std::max(widest, end - start);
    }
    cells *= static_cast<double>(widest);
  }
  return cells;
}

// A quotient rounds as the exact one does if its sum has a bit to spare: it then lies further from
// a half than the division's error.
DType ExactLanes(DType input, double cells) {
  const double most = std::ldexp(cells, static_cast<int>(8 * SizeOf(input)));
  return most <= 0x1p23 ? DType::kFloat32 : most <= 0x1p52 ? DType::kFloat64 : DType::kInt64;
}

}  // namespace

DType UsualLanes(DType input) {
  return SizeOf(input) <= 2 || input == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64;
}

absl::StatusOr<Summing> Summing::Create(const TensorInfo& input, const Spec& spec, PooledAxes axes,
                                        std::span<const Windows> pooled) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckFieldsApply(spec));
  Summing summing;
  if (spec.windows ? spec.windows == WindowRule::kArea : spec.reduction == Reduction::kSum) {
    const std::string uneven = FindUneven(spec, pooled);
    summing.has_shares = !uneven.empty();
    if (summing.has_shares && !spec.windows) {
      return Invalid(uneven, ", so sum needs a choice: ",
                     "windows=area shares a cell among its windows, and keeps the total; ",
                     "windows=overlap counts it in each, as PyTorch's windows do");
    }
    // An item's arithmetic must not depend on the lengths of the others.
    summing.has_shares |= spec.windows && spec.lengths && pooled.front().outputs() > 1;
  }
  if (spec.weights) {
    ADAPTPOOL_ASSIGN_OR_RETURN(summing.weights, CellWeights::Create(input, *spec.weights, axes));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(summing.output,
                             ChooseOutput(input.dtype, spec, summing.has_factors()));
  const bool averages = spec.reduction == Reduction::kAvg;
  if (summing.weights && averages) summing.scale = summing.weights->scale;

  summing.lanes =
      spec.weights || summing.output == DType::kFloat64 ? DType::kFloat64 : UsualLanes(input.dtype);
  if (!Adds(spec.reduction) || IsFloat(summing.output)) return summing;
  if (!averages) summing.lanes = DType::kInt64;
  if (averages && !summing.has_factors())
    summing.lanes = ExactLanes(input.dtype, CellsOfWidest(spec, pooled));
  summing.avoided = spec.ignore.value_or(NAN);
  return summing;
}

}  // namespace adaptpool::internal
