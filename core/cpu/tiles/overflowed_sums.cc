#include "core/cpu/tiles/overflowed_sums.h"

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

DType LaneDType(const CpuPlan& plan) {
  return plan.geometry.input.dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

double LaneAt(const TileRef& ref, const std::byte* lanes, int64_t result) {
  return LoadAsDouble(LaneDType(ref.plan), lanes + result * ref.plan.kernels.lane_bytes);
}

// Calls `visit(result, item, cell)` for each of a tile's totals that is NaN or inf.
template <class Visit>
void ForEachNonFinite(const TileRef& ref, const std::byte* totals, Visit visit) {
  int64_t result = 0;
  for (int64_t item = ref.tile.items.begin; item < ref.tile.items.end; ++item) {
    ForEachPoint(ref.tile.cells, [&](const PerAxis<int64_t>& cell) {
      if (!std::isfinite(LaneAt(ref, totals, result))) visit(result, item, cell);
      ++result;
      return true;
    });
  }
}

// A uint16_t stands for a bfloat16.
template <typename T>
void AddRun(const std::byte* cells, int64_t count, int64_t step, WideSum& sum) {
  for (; count > 0; count -= kPlainTerms) {
    double terms = 0;
    for (int64_t i = std::min(count, kPlainTerms); i > 0; --i, cells += step) {
      T cell;
      std::memcpy(&cell, cells, sizeof(cell));
      if constexpr (std::is_same_v<T, uint16_t>) {
        terms += std::bit_cast<float>(uint32_t{cell} << 16) * WideSum::kScale;
      } else {
        terms += cell * WideSum::kScale;
      }
    }
    sum.AddScaled(terms);
  }
}

// Adds the cells of `box`, which has one channel.
void AddCells(const Layout& layout, const InputView& input, int64_t item, Box box, WideSum& sum) {
  const int64_t size = layout.element_bytes;
  const auto add_run = size == 2 ? AddRun<uint16_t> : size == 4 ? AddRun<float> : AddRun<double>;
  const int64_t count = box[kLastPooled].size();
  box[kLastPooled].end = box[kLastPooled].begin + 1;
  ForEachPoint(box, [&](const PerAxis<int64_t>& point) {
    add_run(input.At((item * layout.input.elements + layout.input.Offset(point)) * size), count,
            layout.input.stride[kLastPooled] * size, sum);
    return true;
  });
}

}  // namespace

bool AllFinite(DType dtype, const std::byte* elements, int64_t count) {
  const int64_t size = SizeOf(dtype);
  const int exponent = dtype == DType::kFloat64 ? 0x7FF0 : 0x7F80;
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

double WideSum::Mean(double divisor) const {
  using Limits = std::numeric_limits<double>;
  if (!std::isfinite(sum_)) return std::isnan(sum_) ? Limits::quiet_NaN() : sum_;
  // Rounding could take the mean of the largest doubles past them.
  return std::clamp(sum_ / divisor / kScale, Limits::lowest(), Limits::max());
}

void OverflowedSums::AddBlock(const TileRef& ref, const Box& block, const InputView& input,
                              Partials totals, bool overflowed) {
  const bool starts = sums_.empty();
  const int64_t results = ref.rows() * ref.row_results();
  if (starts && (!overflowed || AllFinite(LaneDType(ref.plan), totals.values, results))) return;
  sums_.resize(results);
  ForEachNonFinite(ref, totals.values, [&](int64_t result, int64_t item, PerAxis<int64_t> cell) {
    const double before = LaneAt(ref, totals.indices, result);
    if (starts || std::isfinite(before)) sums_[result].AddScaled(before * WideSum::kScale);
    Box cells;
    for (int axis = 0; axis < kAxes; ++axis) {
      cells[axis] = Intersect(ref.group.windows[axis][cell[axis]], block[axis]);
    }
    AddCells(ref.plan.layout(), input, item, cells, sums_[result]);
  });
}

void OverflowedSums::ForEachMean(const TileRef& ref, const std::byte* totals,
                                 absl::FunctionRef<void(int64_t, double)> visit) const {
  if (sums_.empty()) return;
  ForEachNonFinite(ref, totals, [&](int64_t result, int64_t /*item*/, PerAxis<int64_t> cell) {
    double divisor = 1;
    for (int axis = 0; axis < kChannels; ++axis)
      divisor *= ref.group.windows[axis].Divisor(cell[axis]);
    visit(result, sums_[result].Mean(divisor));
  });
}

}  // namespace adaptpool::internal
