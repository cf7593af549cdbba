#include "core/cpu/passes/overflowed_sums.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace adaptpool::internal {
namespace {

// Cells that are added one after another, between two compensations.
constexpr int64_t kPlainTerms = 16;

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

// Cells of one channel along the last pooled axis.
struct CellRun {
  const std::byte* cells;
  int64_t count;
  int64_t step;
  const std::byte* mask;  // May be null.
  int64_t mask_step;
};

// A uint16_t stands for a bfloat16.
template <typename Bits, typename Float, class Factor>
void AddRun(CellRun run, BitRange ignored, Factor factor_of, WideSum& sum) {
  for (int64_t done = 0; done < run.count;) {
    double terms = 0;
    for (const int64_t end = std::min(done + kPlainTerms, run.count); done < end; ++done) {
      Bits bits = 0;
      std::memcpy(&bits, run.cells + done * run.step, sizeof(bits));
      if (ignored.Holds(bits) ||
          (run.mask != nullptr && run.mask[done * run.mask_step] == std::byte{0}))
        continue;
      const double factor = factor_of(done);
      if (factor == 0) continue;
      if constexpr (std::is_same_v<Bits, uint16_t>) {
        terms += std::bit_cast<Float>(uint32_t{bits} << 16) * WideSum::kScale * factor;
      } else {
        terms += std::bit_cast<Float>(bits) * WideSum::kScale * factor;
      }
    }
    sum.AddScaled(terms);
  }
}

// Adds what `block` has of one window.
void AddCells(const TileRef& ref, const InputView& input, int64_t item, const PerAxis<int64_t>& bin,
              const Box& block, WideSum& sum) {
  const Layout& layout = ref.plan.layout();
  const CellFilter& filter = ref.plan.geometry.filter;
  const int64_t size = layout.element_bytes;
  const int64_t channels = layout.input.length[kChannels];
  const Summing& summing = ref.plan.geometry.summing;
  Box spans;
  PerAxis<int64_t> steps;
  for (int axis = 0; axis < kAxes; ++axis) {
    const Windows& windows = ref.group.windows[axis];
    spans[axis] = Intersect(windows[bin[axis]], block[axis]);
    spans[axis].begin = windows.FirstFrom(bin[axis], spans[axis].begin);
    if (spans[axis].empty()) return;
    steps[axis] = std::min(windows.dilation(), spans[axis].size());
  }
  const int64_t step = steps[kLastPooled];
  for (int64_t z = spans[0].begin; z < spans[0].end; z += steps[0]) {
    for (int64_t y = spans[1].begin; y < spans[1].end; y += steps[1]) {
      const int64_t offset = layout.input.Offset({z, y, spans[kLastPooled].begin, bin[kChannels]});
      const auto factor_of = [&](int64_t i) {
        if (!summing.has_factors()) return 1.0;
        const PerAxis<int64_t> cell = {z, y, spans[kLastPooled].begin + i * step, bin[kChannels]};
        double factor = summing.scale;
        for (int axis = 0; axis < kChannels; ++axis)
          factor *= ref.group.windows[axis].Share(bin[axis], cell[axis]);
        const int64_t element = item * layout.input.elements + layout.input.Offset(cell);
        return summing.weights ? factor * summing.weights->At(element) : factor;
      };
      using Factor = decltype(factor_of);
      const auto add_run = size == 2   ? AddRun<uint16_t, float, Factor>
                           : size == 4 ? AddRun<uint32_t, float, Factor>
                                       : AddRun<uint64_t, double, Factor>;
      add_run(
          {.cells = input.At((item * layout.input.elements + offset) * size),
           .count = CeilDiv(spans[kLastPooled].size(), step),
           .step = step * channels * size,
           .mask = filter.has_mask() ? ref.mask.data() + filter.MaskOffset(item, offset, channels)
                                     : nullptr,
           .mask_step = filter.spans_channels ? step : step * channels},
          filter.ignored, factor_of, sum);
    }
  }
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

void WideSum::AddScaled(double term) {
  const double addend = term + error_;
  const double sum = sum_ + addend;
  error_ = std::isfinite(sum) ? sum_ - sum + addend : 0;
  sum_ = sum;
}

double WideSum::Total(double divisor) const {
  return std::isnan(sum_) ? std::numeric_limits<double>::quiet_NaN() : sum_ / divisor / kScale;
}

double WideSum::Mean(double divisor) const {
  using Limits = std::numeric_limits<double>;
  if (!std::isfinite(sum_)) return Total(1);
  // Rounding could take the mean of the largest doubles past them.
  return std::clamp(sum_ / divisor / kScale, Limits::lowest(), Limits::max());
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
    if (starts || std::isfinite(before)) sums_[result].AddScaled(before * WideSum::kScale);
    AddCells(ref, input, item, bin, block, sums_[result]);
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
    if (plan.reduction == Reduction::kSum) {
      double whole = 1;
      for (const Windows& windows : ref.group.windows) whole *= windows.WholeShare();
      return visit(result, sums_[result].Total(whole));
    }
    if (totals.extra_sums != nullptr)
      return visit(result, sums_[result].Mean(LaneAt(ref, totals.extra_sums, result)));
    if (totals.counts == nullptr) {
      double divisor = 1;
      for (int axis = 0; axis < kChannels; ++axis)
        divisor *= ref.group.windows[axis].Divisor(bin[axis]);
      return visit(result, sums_[result].Mean(divisor));
    }
    visit(result,
          sums_[result].Mean(LaneAt(ref, totals.counts, result) + ref.group.CountedPadding(bin)));
  });
}

}  // namespace adaptpool::internal
