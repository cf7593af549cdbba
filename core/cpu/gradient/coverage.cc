#include "core/cpu/gradient/coverage.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>

namespace adaptpool::internal {
namespace {

// Bounds the table of picks, in terms of all of a row's results.
constexpr int64_t kMostPickedTerms = 1 << 18;

}  // namespace

void Coverage::Build(const Windows& windows, Range bins, Range positions, int64_t inner,
                     bool divides, const GradientKernels& kernels) {
  bins_ = {};
  args_ = {.windows = bins.size(), .positions = positions.size(), .inner = inner};
  ListStretches(windows, bins, positions);
  kernels.lane_bytes == 4 ? ListLanes<float, int32_t>(windows, bins, divides, kernels.lanes)
                          : ListLanes<double, int64_t>(windows, bins, divides, kernels.lanes);
  bins_ = bins;
  positions_ = positions;
}

bool Coverage::Serves(const Windows& windows, Range bins, Range positions) const {
  if (bins == bins_ && positions == positions_) return true;
  // A window that the axis clips has another divisor, which AreAlike sees in its size.
  return !bins_.empty() && positions.size() == positions_.size() && windows.AreAlike(bins_, bins) &&
         positions.begin - windows[bins.begin].begin ==
             positions_.begin - windows[bins_.begin].begin;
}

// Starts and ends never decrease, so the windows that span a position are a range that only moves
// on.
void Coverage::ListStretches(const Windows& windows, Range bins, Range positions) {
  const bool dilated = windows.dilation() > 1;
  if (dilated) args_.step = windows.dilation() / std::gcd(windows.dilation(), windows.stride());
  const auto window = [&](int64_t bin) {
    return bin < bins.end ? windows[bin] : Range{positions.end, positions.end};
  };
  stretches_.clear();
  Range spanning = {bins.begin, bins.begin};
  int64_t next_start = window(bins.begin).begin;
  int64_t next_end = window(bins.begin).end;
  for (int64_t position = positions.begin; position < positions.end;) {
    while (next_start <= position) next_start = window(++spanning.end).begin;
    while (next_end <= position) next_end = window(++spanning.begin).end;
    const int64_t end = dilated ? position + 1 : std::min({next_start, next_end, positions.end});
    int64_t first = spanning.begin;
    while (first < spanning.end && windows.FirstFrom(first, position) != position) ++first;
    stretches_.push_back(
        {end - position, first - bins.begin, CeilDiv(spanning.end - first, args_.step)});
    position = end;
  }
  args_.stretches = stretches_;
}

template <typename Lane, typename Index>
void Coverage::ListLanes(const Windows& windows, Range bins, bool divides, int64_t lanes) {
  const int64_t inner = args_.inner;
  const int64_t most_terms = std::ranges::max(stretches_, {}, &Stretch::count).count;
  const int64_t stored_together = inner == 1 ? args_.positions / std::ssize(stretches_) : 2 * inner;
  const bool picks =
      stored_together < lanes &&
      std::max(args_.positions * most_terms, args_.windows) * inner <= kMostPickedTerms;
  const int64_t copies = picks ? inner : 1;
  auto* weight = reinterpret_cast<Lane*>(weights_.Reserve(bins.size() * copies * sizeof(Lane)));
  for (int64_t bin = bins.begin; bin < bins.end; ++bin) {
    weight = std::fill_n(weight, copies, divides ? static_cast<Lane>(1 / windows.Divisor(bin)) : 1);
  }
  args_.weights = weights_.data();
  if (picks) ListPicks<Index>(lanes);
}

// Each pick serves the lanes whose next terms lie within a vector of the earliest one.
template <typename Index>
void Coverage::ListPicks(int64_t lanes) {
  struct Terms {
    int64_t next = 0;
    int64_t left = 0;
  };
  std::array<Terms, kMaxVectorBytes / sizeof(Index)> vector;
  int64_t filled = 0;
  const auto end_vector = [&] {
    for (bool more = true; more; picks_.back().ends_vector = !more) {
      int64_t offset = args_.windows * args_.inner;
      for (const Terms& terms : vector)
        offset = terms.left > 0 ? std::min(offset, terms.next) : offset;
      std::array<Index, kMaxVectorBytes / sizeof(Index)> numbers;
      more = false;
      for (size_t lane = 0; Terms& terms : vector) {
        const bool takes = terms.left > 0 && terms.next < offset + lanes;
        numbers[lane++] = static_cast<Index>(takes ? terms.next - offset : -1);
        if (takes) terms = {terms.next + args_.step * args_.inner, terms.left - 1};
        more |= terms.left > 0;
      }
      const auto bytes = std::as_bytes(std::span(numbers).first(lanes));
      pick_lanes_.insert(pick_lanes_.end(), bytes.begin(), bytes.end());
      picks_.push_back({.offset = static_cast<int32_t>(offset)});
    }
    filled = 0;
  };
  picks_.clear();
  pick_lanes_.clear();
  for (const Stretch& stretch : stretches_) {
    for (int64_t position = 0; position < stretch.positions; ++position) {
      for (int64_t i = 0; i < args_.inner; ++i) {
        vector[filled++] = {stretch.first * args_.inner + i, stretch.count};
        if (filled == lanes) end_vector();
      }
    }
  }
  if (filled > 0) end_vector();
  args_.picks = picks_;
  args_.pick_lanes = pick_lanes_.data();
}

}  // namespace adaptpool::internal
