#ifndef ADAPTPOOL_CORE_CPU_PASSES_MEAN_DIVISORS_H_
#define ADAPTPOOL_CORE_CPU_PASSES_MEAN_DIVISORS_H_

#include <cstddef>
#include <cstdint>

#include "core/cpu/tiles/scratch.h"
#include "core/cpu/tiles/tile_ref.h"

namespace adaptpool::internal {

// What a tile's sums are divided by, in the form that Kernels::store_values reads.
class MeanDivisors {
 public:
  // Rows of this many results are divided one by one. Shorter ones would waste lanes, so they are
  // divided as one row, by a table of every divisor.
  static constexpr int64_t kLongRow = 64;

  // `old` is the tile that it was last prepared for.
  void Prepare(const TileRef& ref, const TileKey& old);
  // `counts` are those of the rows' cells, if the plan counts them.
  void Set(const TileRef& ref, Range rows, const std::byte* counts, StoreArgs& args);

 private:
  // A window's size is a product of one entry from each.
  struct Sizes {
    Scratch<double> leading;
    Scratch<double> trailing;
  };

  // The sizes of `rows` rows, from row `phase` of an item on.
  const double* RowSizes(int64_t phase, int64_t rows);
  template <typename Lane>
  const std::byte* WithPadding(Range rows, const std::byte* counts);

  int64_t row_results_ = 0;
  int64_t item_rows_ = 0;
  Scratch<double> axis_sizes_;
  Sizes sizes_;
  // Whether padding is to be added to counts of cells. It is the difference from `unpadded_`.
  bool adds_padding_ = false;
  Sizes unpadded_;

  // The sizes of a long row's columns, or the divisors of `divisor_rows_`, counted from an item's
  // first row.
  Scratch<> divisors_;
  Scratch<double> row_sizes_;
  Range divisor_rows_;
  int64_t period_rows_ = 0;  // They fill whole cache lines, and after them the divisors repeat.
  bool equal_rows_ = false;
  bool powers_of_two_ = false;  // Whether every divisor is a power of two.
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_MEAN_DIVISORS_H_
