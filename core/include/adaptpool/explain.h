#ifndef ADAPTPOOL_EXPLAIN_H_
#define ADAPTPOOL_EXPLAIN_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/spec.h"

namespace adaptpool {

// The most windows that an explanation lists for one axis.
inline constexpr int64_t kMaxExplainedWindows = 1024;

struct FixedPool {
  int64_t kernel = 0;
  int64_t stride = 0;
  int64_t padding = 0;

  bool operator==(const FixedPool&) const = default;
};

// The fixed pool often given as the equal of an adaptive one, for a length L and an output size O:
// stride = floor(L/O), kernel = L - (O-1)*stride, no padding.
struct Recipe {
  int64_t kernel = 0;
  int64_t stride = 0;
  // The first output whose window differs from the adaptive one. Unset if the recipe is exact.
  std::optional<int64_t> first_wrong;
};

struct AxisExplanation {
  int64_t input_size = 0;
  int64_t output_size = 0;
  // The first kMaxExplainedWindows windows; `truncated` says that there are more.
  std::vector<Window> windows;
  bool truncated = false;
  // The fixed pool with the very same windows, if there is one: of those, the one with the least
  // padding, then the least kernel, then the least stride.
  std::optional<FixedPool> fixed;
  // Unset if the output is empty, or longer than the input.
  std::optional<Recipe> recipe;
};

// Describes the adaptive pooling of 1 to 3 axes, in constant time. An output size may be kKeepSize.
absl::StatusOr<std::vector<AxisExplanation>> Explain(std::span<const int64_t> input_size,
                                                     std::span<const int64_t> output_size);

}  // namespace adaptpool

#endif  // ADAPTPOOL_EXPLAIN_H_
