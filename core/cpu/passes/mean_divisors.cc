#include "core/cpu/passes/mean_divisors.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "core/cpu/tiles/window_tables.h"

namespace adaptpool::internal {
namespace {

constexpr int64_t kSmallItem = 2048;  // In results.
// The table is short, to leave room in the L1 cache, and is used over and over.
constexpr int64_t kLeastPeriod = 512;
constexpr double kOne = 1;

// The divisor of each bin of the axes [first, last), in row-major order. Without `padded` it
// leaves out padding that would count.
void ListTileDivisors(const TileRef& ref, int first, int last, bool padded,
                      Scratch<double>& axis_scratch, Scratch<double>& list) {
  double* sizes = list.Reserve(Volume(ref.tile.bins, first, last));
  int64_t count = last == kAxes ? ref.tile.bins[kChannels].size() : 1;
  std::fill_n(sizes, count, 1);
  const bool sums = ref.plan.geometry.reduction == Reduction::kSum;
  for (int axis = std::min(last, kChannels) - 1; axis >= first; --axis) {
    const Range bins = ref.tile.bins[axis];
    const bool alone = count == 1 && sizes[0] == 1;
    double* const factors = alone ? sizes : axis_scratch.Reserve(bins.size());
    const Windows& windows = ref.group.windows[axis];
    if (sums || windows.has_shares()) {
      std::fill_n(factors, bins.size(), sums ? windows.WholeShare() : windows.Divisor(bins.begin));
    } else if (padded && windows.counts_padding()) {
      // Only the last window can reach past the padding.
      std::fill_n(factors, bins.size(), windows.Divisor(bins.begin));
      factors[bins.size() - 1] = windows.Divisor(bins.end - 1);
    } else {
      ListSizes(windows, bins, factors);
    }
    // Backwards, since the first bin's entries are read to make the others'.
    for (int64_t bin = bins.size() - 1; !alone && bin >= 0; --bin) {
      for (int64_t i = 0; i < count; ++i) sizes[bin * count + i] = sizes[i] * factors[bin];
    }
    count *= bins.size();
  }
}

}  // namespace

void MeanDivisors::Prepare(const TileRef& ref, const TileKey& old) {
  const Box& bins = ref.tile.bins;
  const int trailing = ref.group.first_trailing;
  row_results_ = ref.row_results();
  item_rows_ = Volume(bins, 0, trailing);
  adds_padding_ = ref.plan.geometry.counts_cells &&
                  std::ranges::any_of(ref.group.windows, &Windows::counts_padding);
  if (adds_padding_) {
    ListTileDivisors(ref, 0, trailing, /*padded=*/false, axis_sizes_, unpadded_.leading);
    ListTileDivisors(ref, trailing, kAxes, /*padded=*/false, axis_sizes_, unpadded_.trailing);
  }

  ListTileDivisors(ref, 0, trailing, /*padded=*/true, axis_sizes_, sizes_.leading);
  bool same_rows = old.SharesGroup(TileKey::Of(ref));
  for (int axis = trailing; same_rows && axis < kAxes; ++axis) {
    same_rows = ref.group.windows[axis].AreAlike(old.bins[axis], bins[axis]);
  }
  if (!same_rows)
    ListTileDivisors(ref, trailing, kAxes, /*padded=*/true, axis_sizes_, sizes_.trailing);
  const double* sizes = sizes_.leading.data();
  equal_rows_ = std::equal(sizes + 1, sizes + item_rows_, sizes);
  powers_of_two_ = ref.plan.geometry.reduction == Reduction::kSum
                       ? !ref.plan.geometry.summing.has_shares
                       : std::ranges::all_of(ref.group.windows, &Windows::DividesByPowersOfTwo);
  divisor_rows_ = {};
  period_rows_ = std::lcm(
      equal_rows_ ? 1 : item_rows_,
      kCacheLine / std::gcd(kCacheLine, row_results_ * SizeOf(ref.plan.geometry.output.dtype)));
  period_rows_ = RoundUp(CeilDiv(kLeastPeriod, row_results_), period_rows_);
  if (!same_rows && row_results_ >= kLongRow) {
    const Kernels& kernels = ref.plan.kernels;
    kernels.divisors(&kOne, 1, sizes_.trailing.data(), row_results_,
                     divisors_.Reserve(row_results_ * kernels.lane_bytes));
  }
}

const double* MeanDivisors::RowSizes(int64_t phase, int64_t rows) {
  if (phase + rows <= item_rows_) return sizes_.leading.data() + phase;
  double* sizes = row_sizes_.Reserve(rows);
  for (int64_t row = 0; row < rows; ++row) {
    sizes[row] = sizes_.leading.data()[phase];
    if (++phase == item_rows_) phase = 0;
  }
  return sizes;
}

template <typename Lane>
const std::byte* MeanDivisors::WithPadding(Range rows, const std::byte* counts) {
  std::byte* const divisors = divisors_.Reserve(rows.size() * row_results_ * sizeof(Lane));
  const auto* from = reinterpret_cast<const Lane*>(counts);
  auto* to = reinterpret_cast<Lane*>(divisors);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const double height = sizes_.leading.data()[row % item_rows_];
    const double unpadded_height = unpadded_.leading.data()[row % item_rows_];
    for (int64_t i = 0; i < row_results_; ++i) {
      const double padding =
          height * sizes_.trailing.data()[i] - unpadded_height * unpadded_.trailing.data()[i];
      *to++ = static_cast<Lane>(*from++ + padding);
    }
  }
  return divisors;
}

void MeanDivisors::Set(const TileRef& ref, Range rows, const std::byte* counts, StoreArgs& args) {
  const Kernels& kernels = ref.plan.kernels;
  if (counts != nullptr && ref.plan.geometry.reduction == Reduction::kAvg) {
    if (adds_padding_)
      counts = kernels.lane_bytes == 4 ? WithPadding<float>(rows, counts)
                                       : WithPadding<double>(rows, counts);
    args.columns = args.count;
    args.column_sizes = ref.plan.geometry.summing.has_factors() ? args.extra_sums : counts;
    return;
  }
  const int64_t phase = equal_rows_ ? 0 : rows.begin % item_rows_;
  const int64_t row_bytes = row_results_ * kernels.lane_bytes;
  args.powers_of_two = powers_of_two_;
  if (row_results_ >= kLongRow) {
    args.columns = row_results_;
    args.row_sizes = RowSizes(phase, rows.size());
    args.column_sizes = divisors_.data();
    return;
  }
  const int64_t listed = std::min(rows.size(), period_rows_);
  args.columns = listed * row_results_;
  if (phase < divisor_rows_.begin || phase + listed > divisor_rows_.end) {
    // The divisors of a small item serve at every phase.
    const bool small = !equal_rows_ && item_rows_ * row_results_ <= kSmallItem;
    divisor_rows_ = small ? Range{0, item_rows_ + listed} : Range{phase, phase + listed};
    kernels.divisors(RowSizes(divisor_rows_.begin, divisor_rows_.size()), divisor_rows_.size(),
                     sizes_.trailing.data(), row_results_,
                     divisors_.Reserve(divisor_rows_.size() * row_bytes));
  }
  args.column_sizes = divisors_.data() + (phase - divisor_rows_.begin) * row_bytes;
}

}  // namespace adaptpool::internal
