#ifndef ADAPTPOOL_CORE_CPU_PASSES_KEPT_ROWS_H_
#define ADAPTPOOL_CORE_CPU_PASSES_KEPT_ROWS_H_

#include <cstddef>
#include <cstdint>

#include "core/cpu/tiles/tile_ref.h"

namespace adaptpool::internal {

// What a plan may make beside its values, laid out as those are. Either may be null.
struct Tallies {
  Tallies operator+(int64_t bytes) const {
    return {counts != nullptr ? counts + bytes : nullptr,
            extra_sums.values != nullptr ? extra_sums + bytes : Partials()};
  }

  std::byte* counts = nullptr;
  Partials extra_sums;
};

// The first pass of a plan that `keeps_rows`, for rows of one item whose source starts at its
// `element`. `shares` has one for each of the windows' terms, or is null.
void ReduceKeptRows(const TileRef& ref, const RowArgs& args, int64_t item, int64_t element,
                    const double* shares, Tallies tallies);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_KEPT_ROWS_H_
