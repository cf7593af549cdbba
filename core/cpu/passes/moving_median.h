#ifndef ADAPTPOOL_CORE_CPU_PASSES_MOVING_MEDIAN_H_
#define ADAPTPOOL_CORE_CPU_PASSES_MOVING_MEDIAN_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/cpu/kernels/selection_kernels.h"
#include "core/plan/windows.h"

namespace adaptpool::internal {

// The medians of windows that overlap. A box of cells is sorted once, which gives each cell a
// *place*. A window is then a set of places, and a move along a row costs only the cells that come
// and go. `T` is the type of the keys.
template <typename T>
class MovingMedian {
 public:
  explicit MovingMedian(const SelectionRules& rules) : rules_(rules) {}

  // Starts a box of at most kMostPlacedCells.
  void Begin(int64_t planes, int64_t rows, int64_t columns);
  // Takes a row of it, as LargeWindow::Add does. Each cell is read once.
  void Add(int64_t plane, int64_t row, const std::byte* cells, int64_t step, const std::byte* mask,
           int64_t mask_step);
  // Follows the last row.
  void Finish();

  // Calls `store` with the output and the count of each window in a row of them.
  template <class Store>
  void SelectRow(Range planes, Range rows, std::span<const Range> windows, Store store) {
    for (const Range columns : windows) {
      const T value = Select(planes, rows, columns);
      store(value, kept_);
    }
  }

 private:
  static constexpr int kWordBits = 64;

  struct Entry {
    T key;
    uint16_t cell;
  };
  // Some consecutive places, and how many of them the window has.
  struct Word {
    uint64_t bits;
    int64_t count;
  };

  T Select(Range planes, Range rows, Range columns);
  // Puts these columns of the window in, or takes them out.
  template <int kSign>
  void Toggle(Range columns);

  const SelectionRules& rules_;

  // The box, whose cells are numbered column by column.
  int64_t planes_ = 0;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<uint16_t> places_;
  std::vector<Entry> sorted_;
  std::vector<Entry> spare_;
  size_t numbers_ = 0;

  // The window. `below_` of its numbers lie in the words before `middle_`.
  std::array<Range, 3> window_ = {};
  std::vector<Word> words_;
  size_t middle_ = 0;
  int64_t below_ = 0;
  int64_t kept_ = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_MOVING_MEDIAN_H_
