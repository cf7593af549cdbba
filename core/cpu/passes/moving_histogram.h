#ifndef ADAPTPOOL_CORE_CPU_PASSES_MOVING_HISTOGRAM_H_
#define ADAPTPOOL_CORE_CPU_PASSES_MOVING_HISTOGRAM_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/cpu/kernels/histogram_kernels.h"
#include "core/cpu/kernels/selection_kernels.h"

namespace adaptpool::internal {

// As MovingMedian, but for the modes and medians of bytes. Each column of the box has a histogram
// of the rows that a window spans. So a move down changes one cell of each column, and a move along
// a row adds one column and subtracts another, however wide and tall the window is.
class MovingHistogram {
 public:
  explicit MovingHistogram(const SelectionRules& rules) : rules_(rules) {}

  void Begin(int64_t planes, int64_t rows, int64_t columns);
  void Add(int64_t plane, int64_t row, const std::byte* cells, int64_t step, const std::byte* mask,
           int64_t mask_step);
  void Finish() {}

  template <class Store>
  void SelectRow(Range planes, Range rows, std::span<const Range> windows, Store store) {
    MoveTo(planes, rows);
    selected_.resize(windows.size());
    counts_.resize(windows.size());
    kernels_.select(
        {histograms_.data(), kept_of_columns_.data(), windows, selected_.data(), counts_.data()});
    const SelectionRules rules = rules_;  // No store can change a local.
    for (const int8_t* key = selected_.data(); const int16_t count : counts_) {
      const int8_t value = rules.Convert(*key++);
      store(count < rules.min_count ? static_cast<int8_t>(rules.empty_window) : value, count);
    }
  }

 private:
  void MoveTo(Range planes, Range rows);

  const SelectionRules& rules_;
  const HistogramKernels kernels_ = HistogramKernelsOf(rules_.is_mode);

  // The box, row by row, and then one row in which every cell is left out.
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<int8_t> keys_;
  std::vector<uint8_t> is_kept_;

  // What the columns hold.
  Range held_planes_;
  Range held_rows_;
  std::vector<Histogram> histograms_;
  std::vector<uint8_t> kept_of_columns_;

  // A row of windows.
  std::vector<int8_t> selected_;
  std::vector<int16_t> counts_;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_MOVING_HISTOGRAM_H_
