#include "core/cpu/passes/moving_histogram.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace adaptpool::internal {

void MovingHistogram::Begin(int64_t planes, int64_t rows, int64_t columns) {
  rows_ = rows;
  columns_ = columns;
  keys_.assign((planes * rows + 1) * columns, kLeftOutKey);
  is_kept_.assign(keys_.size(), 0);
  held_planes_ = {};
}

void MovingHistogram::Add(int64_t plane, int64_t row, const std::byte* cells, int64_t step,
                          const std::byte* mask, int64_t mask_step) {
  const SelectionRules rules = rules_;  // No store can change a local.
  const int64_t columns = columns_;
  int8_t* const keys = keys_.data() + (plane * rows_ + row) * columns;
  uint8_t* const is_kept = is_kept_.data() + (plane * rows_ + row) * columns;
  for (int64_t x = 0; x < columns; ++x) {
    const auto bits = static_cast<uint8_t>(cells[x * step]);
    if (rules.ignored.Holds(bits) || (mask != nullptr && mask[x * mask_step] == std::byte{0}))
      continue;
    keys[x] = static_cast<int8_t>(bits ^ rules.flip);
    is_kept[x] = 1;
  }
}

void MovingHistogram::MoveTo(Range planes, Range rows) {
  const bool follows =
      held_rows_.begin <= rows.begin && rows.begin < held_rows_.end && held_rows_.end <= rows.end;
  if (!follows || planes != held_planes_) {
    histograms_.assign(columns_, {});
    kept_of_columns_.assign(columns_, 0);
    held_rows_ = {rows.begin, rows.begin};
  }
  const int64_t columns = columns_;
  const int64_t no_row = std::ssize(keys_) - columns;
  const uint8_t* const is_kept = is_kept_.data();
  uint8_t* const kept = kept_of_columns_.data();
  for (int64_t z = planes.begin; z < planes.end; ++z) {
    for (auto [first, last] = held_rows_; first < rows.begin || last < rows.end; ++first, ++last) {
      const int64_t going = first < rows.begin ? (z * rows_ + first) * columns : no_row;
      const int64_t coming = last < rows.end ? (z * rows_ + last) * columns : no_row;
      kernels_.replace(histograms_, &keys_[going], &keys_[coming]);
      for (int64_t x = 0; x < columns; ++x) kept[x] += is_kept[coming + x] - is_kept[going + x];
    }
  }
  held_planes_ = planes;
  held_rows_ = rows;
}

}  // namespace adaptpool::internal
