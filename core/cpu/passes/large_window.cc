#include "core/cpu/passes/large_window.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "core/plan/selection.h"

namespace adaptpool::internal {
namespace {

// Between two looks at whether the job has stopped. It is a millisecond at most.
constexpr int64_t kPartCells = 1 << 16;
// So few keys are quicker to sort.
constexpr size_t kFewKeys = 16;
// A table of so many distinct keys stays in the L2 cache.
constexpr size_t kMostHashedKeys = 1 << 14;
constexpr int kPartitionBits = 8;

// Clearing and scanning this histogram takes less time than filling it.
int HistogramBits(size_t keys) { return std::clamp<int>(std::bit_width(keys) - 3, 8, 16); }

// A float's key, or a key's float.
template <typename T>
T FoldSign(T bits) {
  const T sign = bits >> (8 * sizeof(T) - 1);
  return ((bits & std::numeric_limits<T>::max()) ^ sign) - sign;
}

}  // namespace

template <typename T>
void LargeWindow<T>::BeginTile(const SelectionRules& rules, const Scheduler& scheduler) {
  rules_ = rules;
  scheduler_ = &scheduler;
  stopped_ = false;
}

template <typename T>
void LargeWindow<T>::EndTile() {
  if (keys_.size() > kScratchWindowBytes) keys_ = Buffer();
}

template <typename T>
bool LargeWindow<T>::Proceeds(int64_t cells) {
  unchecked_cells_ += cells;
  if (unchecked_cells_ >= kPartCells) {
    unchecked_cells_ = 0;
    stopped_ = scheduler_->Stopped();
  }
  return !stopped_;
}

template <typename T>
template <class Visit>
void LargeWindow<T>::InParts(int64_t count, Visit visit) {
  for (int64_t begin = 0; begin < count; begin += kPartCells) {
    const int64_t size = std::min(count - begin, kPartCells);
    if (!Proceeds(size)) return;
    visit(begin, begin + size);
  }
}

template <typename T>
void LargeWindow<T>::Begin(int64_t cells) {
  kept_ = 0;
  has_nan_ = false;
  if (keys_.size() >= cells * sizeof(T)) return;
  keys_ = Buffer();
  absl::StatusOr<Buffer> larger = Buffer::Allocate(cells * sizeof(T));
  if (!larger.ok()) throw std::bad_alloc();
  keys_ = *std::move(larger);
}

template <typename T>
void LargeWindow<T>::Add(const std::byte* cells, int64_t count, int64_t step, const std::byte* mask,
                         int64_t mask_step) {
  const BitRange ignored = rules_.ignored;
  const auto flip = static_cast<T>(rules_.flip);
  const auto infinity = static_cast<T>(rules_.infinity);
  InParts(count, [&](int64_t begin, int64_t end) {
    T* const keys = reinterpret_cast<T*>(keys_.data()) + kept_;
    int64_t size = 0;
    if (step == 1 && mask == nullptr && ignored == BitRange()) {
      size = end - begin;
      std::memcpy(keys, cells + begin * sizeof(T), size * sizeof(T));
    } else {
      for (int64_t i = begin; i < end; ++i) {
        std::make_unsigned_t<T> bits = 0;
        std::memcpy(&bits, cells + i * step * sizeof(T), sizeof(T));
        keys[size] = bits;
        const bool masked = mask != nullptr && mask[i * mask_step] == std::byte{0};
        size += static_cast<int>(!masked) & static_cast<int>(!ignored.Holds(bits));
      }
    }
    kept_ += size;
    if (infinity == 0) {
      for (T& key : std::span(keys, size)) key ^= flip;
      return;
    }
    T nans = 0;
    for (T& key : std::span(keys, size)) {
      nans |= infinity - (key & std::numeric_limits<T>::max());
      key = FoldSign(key);
    }
    has_nan_ |= nans < 0;
  });
}

template <typename T>
T LargeWindow<T>::Select() {
  if (kept_ < rules_.min_count) return static_cast<T>(rules_.empty_window);
  if (has_nan_) return static_cast<T>(rules_.nan);
  const std::span<T> keys(reinterpret_cast<T*>(keys_.data()), kept_);
  mode_count_ = 0;
  if (rules_.is_mode) FindMode(keys);
  const T key = rules_.is_mode ? mode_ : Median(keys);
  if (rules_.infinity == 0) return key ^ static_cast<T>(rules_.flip);
  return key < 0 ? std::numeric_limits<T>::min() - key : key;
}

template <typename T>
LargeWindow<T>::Buckets LargeWindow<T>::BucketsOf(std::span<const T> keys, int bits) {
  std::ranges::minmax_result<T> range = {keys[0], keys[0]};
  InParts(std::ssize(keys), [&](int64_t begin, int64_t end) {
    auto [least, most] = range;
    for (const T key : keys.subspan(begin, end - begin)) {
      least = std::min(least, key);
      most = std::max(most, key);
    }
    range = {least, most};
  });
  Buckets buckets = {.least = static_cast<uint64_t>(range.min)};
  buckets.shift = std::max<int>(std::bit_width(buckets.Of(range.max)) - bits, 0);
  buckets.size = buckets.Of(range.max) + 1;
  return buckets;
}

template <typename T>
void LargeWindow<T>::Count(std::span<const T> keys, Buckets buckets) {
  histogram_.assign(buckets.size, 0);
  InParts(std::ssize(keys), [&](int64_t begin, int64_t end) {
    const Buckets own = buckets;  // No store can change a local.
    for (const T key : keys.subspan(begin, end - begin)) ++histogram_[own.Of(key)];
  });
}

// Each round keeps the bucket that holds the median, which settles at least 8 of its bits.
template <typename T>
T LargeWindow<T>::Median(std::span<T> keys) {
  int64_t rank = (std::ssize(keys) - 1) / 2;
  while (keys.size() > kFewKeys) {
    const Buckets buckets = BucketsOf(keys, HistogramBits(keys.size()));
    if (buckets.size == 1) return keys[0];
    Count(keys, buckets);
    if (stopped_) return 0;
    size_t bucket = 0;
    for (; rank >= histogram_[bucket]; ++bucket) rank -= histogram_[bucket];
    if (buckets.shift == 0) return static_cast<T>(buckets.least + bucket);
    T* next = keys.data();
    InParts(std::ssize(keys), [&, buckets, bucket](int64_t begin, int64_t end) {
      T* to = next;
      for (const T key : keys.subspan(begin, end - begin)) {
        *to = key;
        to += buckets.Of(key) == bucket ? 1 : 0;
      }
      next = to;
    });
    if (stopped_) return 0;
    keys = {keys.data(), next};
  }
  std::ranges::sort(keys);
  return keys[rank];
}

template <typename T>
void LargeWindow<T>::Offer(T key, int64_t count) {
  if (count < mode_count_ || (count == mode_count_ && key >= mode_)) return;
  mode_ = key;
  mode_count_ = count;
}

// Labels come in runs, and a run takes one look-up. A key is offered with its count so far, which
// is never above its true one.
template <typename T>
bool LargeWindow<T>::HashRuns(std::span<const T> keys) {
  counts_.erase(counts_.begin(), counts_.end());  // Unlike clear(), this keeps the memory.
  InParts(std::ssize(keys), [&](int64_t begin, int64_t end) {
    for (int64_t next = begin; begin < end && counts_.size() <= kMostHashedKeys; begin = next) {
      const T key = keys[begin];
      while (next < end && keys[next] == key) ++next;
      Offer(key, counts_[key] += next - begin);
    }
  });
  return counts_.size() <= kMostHashedKeys;
}

// Keys in a narrow range are counted in a histogram, and a few distinct ones in a table. Others are
// first partitioned in place by their top bits.
template <typename T>
void LargeWindow<T>::FindMode(std::span<T> keys) {
  if (std::ssize(keys) < std::max<int64_t>(mode_count_, 1)) return;
  Buckets buckets = BucketsOf(keys, HistogramBits(keys.size()));
  if (buckets.size == 1) return Offer(keys[0], std::ssize(keys));
  if (buckets.shift == 0) {
    Count(keys, buckets);
    const auto most = std::ranges::max_element(histogram_);
    return Offer(static_cast<T>(buckets.least + (most - histogram_.begin())), *most);
  }
  if (HashRuns(keys)) return;

  buckets = BucketsOf(keys, kPartitionBits);
  Count(keys, buckets);
  if (stopped_) return;
  // A bucket's keys before `next` are in place.
  std::array<int64_t, 1 << kPartitionBits> next;
  std::array<int64_t, 1 << kPartitionBits> ends;
  for (size_t i = 0; i < buckets.size; ++i) {
    next[i] = i == 0 ? 0 : ends[i - 1];
    ends[i] = next[i] + histogram_[i];
  }
  // Each swap puts a key in place. The one that it displaces waits for the next sweep, so swaps do
  // not wait for each other.
  for (bool swapped = true; swapped && !stopped_;) {
    swapped = false;
    for (size_t i = 0; i < buckets.size; ++i) {
      const std::span<T> rest = keys.subspan(next[i], ends[i] - next[i]);
      swapped |= !rest.empty();
      InParts(std::ssize(rest), [&](int64_t begin, int64_t end) {
        for (T& key : rest.subspan(begin, end - begin))
          std::swap(key, keys[next[buckets.Of(key)]++]);
      });
    }
  }
  for (size_t i = 0, begin = 0; i < buckets.size && !stopped_; begin = ends[i++]) {
    FindMode(keys.subspan(begin, ends[i] - begin));
  }
}

template class LargeWindow<int8_t>;
template class LargeWindow<int16_t>;
template class LargeWindow<int32_t>;
template class LargeWindow<int64_t>;

}  // namespace adaptpool::internal
