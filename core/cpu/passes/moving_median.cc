#include "core/cpu/passes/moving_median.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <span>
#include <type_traits>

#include "core/plan/selection.h"

namespace adaptpool::internal {
namespace {

// Cells that are not sorted have these places, in words of their own after all others.
constexpr uint16_t kNanPlace = kMostPlacedCells;
constexpr uint16_t kLeftOutPlace = UINT16_MAX;

}  // namespace

template <typename T>
void MovingMedian<T>::Begin(int64_t planes, int64_t rows, int64_t columns) {
  static_assert(kNanPlace % kWordBits == 0 && kNanPlace / kWordBits < kLeftOutPlace / kWordBits);
  planes_ = planes;
  rows_ = rows;
  columns_ = columns;
  places_.resize(planes * rows * columns);
  sorted_.resize(places_.size());
  spare_.resize(places_.size());
  numbers_ = 0;
  window_ = {};
  words_.assign(kLeftOutPlace / kWordBits + 1, {});
  middle_ = below_ = 0;
}

template <typename T>
void MovingMedian<T>::Add(int64_t plane, int64_t row, const std::byte* cells, int64_t step,
                          const std::byte* mask, int64_t mask_step) {
  const SelectionRules rules = rules_;  // No store can change a local.
  Entry* next = sorted_.data() + numbers_;
  const int64_t pitch = planes_ * rows_;
  const int64_t first = plane * rows_ + row;
  for (int64_t x = 0; x < columns_; ++x) {
    const auto cell = static_cast<uint16_t>(first + x * pitch);
    std::make_unsigned_t<T> bits = 0;
    std::memcpy(&bits, cells + x * step * sizeof(T), sizeof(T));
    const T key = rules.Convert(static_cast<T>(bits));
    if (rules.ignored.Holds(bits) || (mask != nullptr && mask[x * mask_step] == std::byte{0})) {
      places_[cell] = kLeftOutPlace;
    } else if (rules.IsNan(key)) {
      places_[cell] = kNanPlace;
    } else {
      *next++ = {key, cell};
    }
  }
  numbers_ = next - sorted_.data();
}

// A radix sort, from the lowest byte up. Unlike a comparison sort, it has no branch to mispredict.
template <typename T>
void MovingMedian<T>::Finish() {
  for (size_t byte = 0; byte < sizeof(T); ++byte) {
    const auto digit = [byte](const Entry& entry) -> uint8_t {
      return (entry.key >> 8 * byte) ^ (byte + 1 == sizeof(T) ? 0x80 : 0);
    };
    const std::span<const Entry> entries(sorted_.data(), numbers_);
    std::array<uint32_t, 256> starts = {};
    for (const Entry& entry : entries) ++starts[digit(entry)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0U);
    Entry* const to = spare_.data();
    for (const Entry& entry : entries) to[starts[digit(entry)]++] = entry;
    sorted_.swap(spare_);
  }
  for (size_t place = 0; place < numbers_; ++place) places_[sorted_[place].cell] = place;
}

template <typename T>
template <int kSign>
void MovingMedian<T>::Toggle(Range columns) {
  const auto [planes, rows, _] = window_;
  Word* const words = words_.data();
  const size_t middle = middle_;
  int64_t below = 0;
  for (int64_t x = columns.begin; x < columns.end; ++x) {
    for (int64_t z = planes.begin; z < planes.end; ++z) {
      const uint16_t* const column = places_.data() + (x * planes_ + z) * rows_;
      for (const size_t place : std::span(column + rows.begin, column + rows.end)) {
        words[place / kWordBits].bits ^= uint64_t{1} << place % kWordBits;
        words[place / kWordBits].count += kSign;
        below += place / kWordBits < middle ? 1 : 0;
      }
    }
  }
  below_ += kSign * below;
}

template <typename T>
T MovingMedian<T>::Select(Range planes, Range rows, Range columns) {
  Range& held = window_[2];
  const bool follows =
      held.begin <= columns.begin && columns.begin <= held.end && held.end <= columns.end;
  if (!follows || planes != window_[0] || rows != window_[1]) {
    Toggle<-1>(held);
    window_ = {planes, rows, Range{columns.begin, columns.begin}};
  }
  Toggle<-1>({held.begin, columns.begin});
  Toggle<1>({held.end, columns.end});
  held = columns;

  kept_ = planes.size() * rows.size() * columns.size() - words_[kLeftOutPlace / kWordBits].count;
  if (kept_ < rules_.min_count) return static_cast<T>(rules_.empty_window);
  if (words_[kNanPlace / kWordBits].count > 0) return static_cast<T>(rules_.nan);
  int64_t further = (kept_ - 1) / 2 - below_;
  size_t middle = middle_;
  while (further < 0) further += words_[--middle].count;
  while (further >= words_[middle].count) further -= words_[middle++].count;
  middle_ = middle;
  below_ = (kept_ - 1) / 2 - further;
  uint64_t bits = words_[middle].bits;
  for (; further > 0; --further) bits &= bits - 1;
  return rules_.Convert(sorted_[middle * kWordBits + std::countr_zero(bits)].key);
}

template class MovingMedian<int8_t>;
template class MovingMedian<int16_t>;
template class MovingMedian<int32_t>;
template class MovingMedian<int64_t>;

}  // namespace adaptpool::internal
