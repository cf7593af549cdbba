#include "core/cpu/passes/overflowed_sums.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

namespace adaptpool::internal {
namespace {

static_assert(std::numeric_limits<long double>::max_exponent > 3000 &&
                  std::numeric_limits<long double>::digits >= 64,
              "it must hold any sum of products of doubles, with bits to spare");

double LaneAt(const TileRef& ref, const std::byte* lanes, int64_t result) {
  return LoadAsDouble(ref.plan.geometry.summing.lanes,
                      lanes + result * ref.plan.kernels.lane_bytes);
}

// Calls `visit(result, item, bin)` for each of a tile's totals that is NaN or inf.
template <class Visit>
void ForEachNonFinite(const TileRef& ref, const std::byte* totals, Visit visit) {
  int64_t result = 0;
  for (int64_t item = ref.tile.items.begin; item < ref.tile.items.end; ++item) {
    ForEachPoint(ref.tile.bins, [&](const PerAxis<int64_t>& bin) {
      if (!std::isfinite(LaneAt(ref, totals, result))) visit(result, item, bin);
      ++result;
      return true;
    });
  }
}

// A compensated sum. NaN and inf are kept apart, since an x87 is very slow on them.
class WideSum {
 public:
  void Add(double cell, long double factor) {
    if (!std::isfinite(cell)) {
      non_finite_ += cell;
      return;
    }
    const long double addend = cell * factor + error_;
    const long double sum = sum_ + addend;
    error_ = sum_ - sum + addend;
    sum_ = sum;
  }
  bool is_nan() const { return std::isnan(non_finite_); }
  long double total() const { return sum_ + non_finite_; }

 private:
  long double sum_ = 0;
  long double error_ = 0;
  double non_finite_ = 0;
};

// The sum of what `block` has of one window.
long double SumOfCells(const TileRef& ref, const InputView& input, int64_t item,
                       const PerAxis<int64_t>& bin, const Box& block) {
  const PlanState& plan = ref.plan.geometry;
  const Shape& shape = plan.layout().input;
  const int64_t size = plan.layout().element_bytes;
  PerAxis<int64_t> first;
  PerAxis<int64_t> steps;
  Box terms;
  for (int axis = 0; axis < kAxes; ++axis) {
    const Windows& windows = ref.group.windows[axis];
    const Range span = Intersect(windows[bin[axis]], block[axis]);
    first[axis] = windows.FirstFrom(bin[axis], span.begin);
    if (first[axis] >= span.end) return 0;
    steps[axis] = windows.dilation();
    terms[axis] = {0, CeilDiv(span.end - first[axis], steps[axis])};
  }
  WideSum sum;
  ForEachPoint(terms, [&](PerAxis<int64_t> point) {
    for (int axis = 0; axis < kAxes; ++axis) point[axis] = first[axis] + point[axis] * steps[axis];
    const int64_t offset = shape.Offset(point);
    const int64_t element = item * shape.elements + offset;
    const std::byte* const cell = input.At(element * size);
    uint64_t bits = 0;
    if (plan.filter.leaves_out()) std::memcpy(&bits, cell, size);
    if (plan.filter.ignored.Holds(bits) ||
        (plan.filter.has_mask() &&
         ref.mask[plan.filter.MaskOffset(item, offset, shape.length[kChannels])] == std::byte{0}))
      return true;
    long double factor = plan.summing.scale;
    if (plan.summing.weights) factor *= plan.summing.weights->At(element);
    for (int axis = 0; plan.summing.has_shares && axis < kChannels; ++axis)
      factor *= ref.group.windows[axis].Share(bin[axis], point[axis]);
    if (factor > 0) sum.Add(LoadAsDouble(plan.input.dtype, cell), factor);
    return !sum.is_nan();
  });
  return sum.total();
}

double DivisorOf(const TileRef& ref, const ResultRows& totals, int64_t result,
                 const PerAxis<int64_t>& bin) {
  const bool averages = ref.plan.geometry.reduction == Reduction::kAvg;
  if (totals.extra_sums != nullptr) return LaneAt(ref, totals.extra_sums, result);
  if (averages && totals.counts != nullptr)
    return LaneAt(ref, totals.counts, result) + ref.group.CountedPadding(bin);
  double divisor = 1;
  for (int axis = 0; axis < kChannels; ++axis) {
    const Windows& windows = ref.group.windows[axis];
    divisor *= averages ? windows.Divisor(bin[axis]) : windows.WholeShare();
  }
  return divisor;
}

}  // namespace

bool AllFinite(DType dtype, const std::byte* elements, int64_t count) {
  const int64_t size = SizeOf(dtype);
  const int exponent = dtype == DType::kFloat64   ? 0x7FF0
                       : dtype == DType::kFloat16 ? 0x7C00
                                                  : 0x7F80;
  for (int64_t i = 1; i <= count; ++i) {
    uint16_t top = 0;
    std::memcpy(&top, elements + i * size - sizeof(top), sizeof(top));
    if ((top & exponent) == exponent) return false;
  }
  return true;
}

void OverflowedSums::AddBlock(const TileRef& ref, const Box& block, const InputView& input,
                              Partials totals, bool overflowed) {
  const bool starts = sums_.empty();
  const int64_t results = ref.rows() * ref.row_results();
  if (starts && (!overflowed || AllFinite(ref.plan.geometry.summing.lanes, totals.values, results)))
    return;
  sums_.resize(results);
  ForEachNonFinite(ref, totals.values, [&](int64_t result, int64_t item, PerAxis<int64_t> bin) {
    const double before = LaneAt(ref, totals.indices, result);
    if (starts || std::isfinite(before)) sums_[result] += before;
    sums_[result] += SumOfCells(ref, input, item, bin, block);
  });
}

void OverflowedSums::ForEachOutput(const TileRef& ref, const ResultRows& totals,
                                   absl::FunctionRef<void(int64_t, double)> visit) const {
  if (sums_.empty()) return;
  ForEachNonFinite(ref, totals.values, [&](int64_t result, int64_t /*item*/, PerAxis<int64_t> bin) {
    const PlanState& plan = ref.plan.geometry;
    if (totals.counts != nullptr &&
        totals.CountOf(result, ref.plan.kernels.lane_bytes) < plan.min_count)
      return;
    using Limits = std::numeric_limits<double>;
    long double value = sums_[result] / DivisorOf(ref, totals, result, bin);
    // Rounding could take the mean of the largest doubles past them.
    if (plan.reduction == Reduction::kAvg && std::isfinite(value))
      value = std::clamp<long double>(value, Limits::lowest(), Limits::max());
    visit(result, std::isnan(value) ? Limits::quiet_NaN() : static_cast<double>(value));
  });
}

}  // namespace adaptpool::internal
