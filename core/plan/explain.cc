#include "adaptpool/explain.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/plan/validation.h"
#include "core/plan/windows.h"

namespace adaptpool {
namespace {

// Let L = q*O + r. With three or more windows, the first two fix the kernel and the stride for each
// padding, and the third allows only padding 0 or 1. The rest then agree just if r <= 1 for padding
// 0, or r = O - 1 for padding 1. Pools of one or two windows fit the same two forms.
std::optional<FixedPool> ExactFixedPool(int64_t length, int64_t outputs) {
  const int64_t q = length / outputs;
  const int64_t r = length % outputs;
  if (outputs == 1) return FixedPool{length, 1, 0};
  if (q > 0 && r <= 1) return FixedPool{q + r, q, 0};
  if (r == outputs - 1) return FixedPool{q + 2, q + 1, 1};
  return std::nullopt;
}

// The recipe's first window is q + r wide and the adaptive one at most q + 1, so the recipe is
// either exact or wrong from the start.
Recipe RecipeFor(int64_t length, int64_t outputs) {
  const int64_t q = length / outputs;
  const int64_t r = length % outputs;
  return {q + r, q, r <= 1 ? std::nullopt : std::optional<int64_t>(0)};
}

AxisExplanation ExplainAxis(int64_t length, int64_t outputs) {
  AxisExplanation axis{.input_size = length, .output_size = outputs};
  if (outputs == 0) return axis;
  axis.truncated = outputs > kMaxExplainedWindows;
  const auto windows = internal::Windows::Adaptive(length, outputs);
  for (int64_t bin = 0; bin < std::min(outputs, kMaxExplainedWindows); ++bin) {
    axis.windows.push_back({windows[bin].begin, windows[bin].end});
  }
  axis.fixed = ExactFixedPool(length, outputs);
  if (outputs <= length) axis.recipe = RecipeFor(length, outputs);
  return axis;
}

}  // namespace

absl::StatusOr<std::vector<AxisExplanation>> Explain(std::span<const int64_t> input_size,
                                                     std::span<const int64_t> output_size) {
  ADAPTPOOL_RETURN_IF_ERROR(internal::CheckAxisCount("input_size", input_size.size()));
  ADAPTPOOL_RETURN_IF_ERROR(internal::CheckAxisCount("output_size", output_size.size()));
  if (output_size.size() != input_size.size()) {
    return absl::InvalidArgumentError(absl::StrCat("output_size is ", FormatShape(output_size),
                                                   " and input_size is ", FormatShape(input_size),
                                                   "; they must have the same number of entries"));
  }
  ADAPTPOOL_RETURN_IF_ERROR(internal::CheckOutputSizes(output_size));
  std::vector<AxisExplanation> axes;
  for (size_t i = 0; i < input_size.size(); ++i) {
    const int64_t length = input_size[i];
    if (length < 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("input_size[", i, "] is ", length, "; it must be at least 1"));
    }
    axes.push_back(ExplainAxis(length, output_size[i] == kKeepSize ? length : output_size[i]));
  }
  return axes;
}

}  // namespace adaptpool
