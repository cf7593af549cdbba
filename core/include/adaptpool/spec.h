#ifndef ADAPTPOOL_SPEC_H_
#define ADAPTPOOL_SPEC_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/dtype.h"
#include "adaptpool/tensor.h"

namespace adaptpool {

inline constexpr int kMaxPooledAxes = 3;

// An output size that keeps the axis's length: PyTorch's `None`.
inline constexpr int64_t kKeepSize = -1;

enum class Reduction : uint8_t { kMax, kMin, kAvg, kSum, kMode, kMedian };

// How an adaptive avg or sum treats a cell that lies on the edge between two windows.
enum class WindowRule : uint8_t {
  kOverlap,  // Both take all of it, as in PyTorch.
  kArea,     // Each takes the share that lies inside it.
};

// The cells [start, end) of one axis.
struct Window {
  int64_t start = 0;
  int64_t end = 0;

  bool operator==(const Window&) const = default;
};

// A box for ROI pooling, before scaling. Both corners are inside it.
struct Region {
  int64_t batch = 0;
  double x1 = 0;
  double y1 = 0;
  double x2 = 0;
  double y2 = 0;
};

// Says which cells to leave out: those where it is 0. It may have any integer dtype. Its shape is
// that of the pooled axes; or the input's axis 0 and then those; or the whole input's.
struct Mask {
  TensorView tensor;
  // One-byte elements are read where they lie, so they must outlive every Plan made from the spec.
  // Each such Plan holds `owner`, which can keep them alive.
  std::shared_ptr<const void> owner = nullptr;
  // If this is set, `tensor` has no data, and each run of an Operator is given the elements.
  bool given_at_run = false;
};

// Finite floats of at least 0, one for each cell. The shape is one that a mask may have, in which
// any axis may be 1. They are read where they lie if they can be, so they must outlive every Plan
// made from the spec. Each such Plan holds `owner`, which can keep them alive.
struct Weights {
  TensorView tensor;
  std::shared_ptr<const void> owner = nullptr;
};

// What to pool, and how. Set one of `output_size`, `kernel` and `spans`: the number of entries is
// the number of pooled axes. docs/results.md defines the results.
struct Spec {
  Reduction reduction = Reduction::kMax;
  std::vector<int64_t> output_size = {};

  // The first pooled axis; a negative one counts from the end. Unset, the last axes are pooled.
  // Channels-last with N pooled axes is -(N + 1).
  std::optional<int> axis = std::nullopt;

  bool return_indices = false;
  DType index_dtype = DType::kInt64;

  // A fixed pool. `stride` defaults to the kernel, `padding` to 0 and `dilation` to 1; if given,
  // each has as many entries as `kernel`.
  std::vector<int64_t> kernel = {};
  std::vector<int64_t> stride = {};
  std::vector<int64_t> padding = {};
  // Whether avg's divisor counts the padding: PyTorch's does by default, ONNX's and Keras's do not.
  // An avg with padding must choose.
  std::optional<bool> count_padding = std::nullopt;
  // Keeps a last window that overhangs the padded input.
  bool ceil_mode = false;
  std::vector<int64_t> dilation = {};

  // For a padded batch: the valid length of the first pooled axis, for each item of axis 0.
  std::optional<std::vector<int64_t>> lengths = std::nullopt;

  // ROI pooling: each box, scaled by `spatial_scale`, is pooled to `output_size`.
  std::optional<std::vector<Region>> regions = std::nullopt;
  double spatial_scale = 1;

  // Cells to leave out, of any kind of window. `ignore` may be NaN, and is compared in the input's
  // dtype. Its type holds every double and every 64-bit integer exactly.
  std::optional<Mask> mask = std::nullopt;
  std::optional<long double> ignore = std::nullopt;

  // The windows of each pooled axis. They lie within it, and may overlap, be empty or come in any
  // order.
  std::vector<std::vector<Window>> spans = {};

  // Also gives the number of cells that each window kept.
  bool return_counts = false;
  // A window that keeps fewer cells is a window with no cell.
  int64_t min_count = 0;

  // For avg and sum, any float dtype. For an avg of integers, also the input's own.
  std::optional<DType> output_dtype = std::nullopt;
  // For an adaptive avg or sum. An avg's default is kOverlap, and a sum whose sizes do not divide
  // must choose.
  std::optional<WindowRule> windows = std::nullopt;
  // For avg and sum. A weight of 0 leaves its cell out.
  std::optional<Weights> weights = std::nullopt;
};

// Reads `Spec::lengths` from a tensor [N] of any dtype that holds whole numbers.
absl::StatusOr<std::vector<int64_t>> LengthsFromTensor(const TensorView& tensor);

// Reads one entry of `Spec::spans` from a tensor [K,2] of any dtype that holds whole numbers.
absl::StatusOr<std::vector<Window>> SpansFromTensor(const TensorView& tensor);

// The same from a tensor [K+1] of offsets, which gives the windows [offsets[i], offsets[i + 1]).
absl::StatusOr<std::vector<Window>> SpansFromOffsets(const TensorView& tensor);

// Reads `Spec::regions` from a tensor [K,5] of any dtype, whose rows are (batch, x1, y1, x2, y2).
absl::StatusOr<std::vector<Region>> RegionsFromTensor(const TensorView& tensor);

}  // namespace adaptpool

#endif  // ADAPTPOOL_SPEC_H_
