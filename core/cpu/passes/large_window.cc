#include "core/cpu/passes/large_window.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <span>
#include <utility>

#include "core/cpu/kernels/kernels.h"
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

}  // namespace

template <typename T>
LargeWindow<T>::Buckets::Buckets(KeyRange range, int bits) : least(range.least) {
  shift = std::max<int>(std::bit_width(range.most - least) - bits, 0);
  size = Of(range.most) + 1;
}

template <typename T>
void LargeWindow<T>::BeginTile(const Scheduler& scheduler) {
  scheduler_ = &scheduler;
  stopped_ = false;
}

template <typename T>
void LargeWindow<T>::EndTile() {
  if (keys_.size() > kScratchWindowBytes + kMaxVectorBytes) keys_ = Buffer();
}

template <typename T>
template <class Visit>
void LargeWindow<T>::InParts(int64_t count, Visit visit) {
  for (int64_t begin = 0; begin < count; begin += kPartCells) {
    const int64_t size = std::min(count - begin, kPartCells);
    unchecked_cells_ += size;
    if (unchecked_cells_ >= kPartCells && !stopped_) {
      unchecked_cells_ = 0;
      stopped_ = scheduler_->Stopped();
    }
    if (stopped_) return;
    visit(begin, begin + size);
  }
}

template <typename T>
void LargeWindow<T>::Begin(int64_t cells) {
  kept_ = 0;
  const size_t bytes = cells * sizeof(T) + kMaxVectorBytes;
  if (keys_.size() >= bytes) return;
  keys_ = Buffer();
  absl::StatusOr<Buffer> larger = Buffer::Allocate(bytes);
  if (!larger.ok()) throw std::bad_alloc();
  keys_ = *std::move(larger);
}

template <typename T>
void LargeWindow<T>::Add(const std::byte* cells, int64_t count, int64_t step, const std::byte* mask,
                         int64_t mask_step) {
  InParts(count, [=, this](int64_t begin, int64_t end) {
    T* const copy = reinterpret_cast<T*>(keys_.data());
    if (step == 1 && mask == nullptr) {
      std::memcpy(copy + kept_, cells + begin * sizeof(T), (end - begin) * sizeof(T));
      kept_ += end - begin;
      return;
    }
    int64_t size = kept_;
    for (int64_t i = begin; i < end; ++i) {
      std::memcpy(copy + size, cells + i * step * sizeof(T), sizeof(T));
      size += mask == nullptr || mask[i * mask_step] != std::byte{0} ? 1 : 0;
    }
    kept_ = size;
  });
}

template <typename T>
T LargeWindow<T>::Select() {
  const std::span<T> keys = MakeKeys(rules_, std::span(reinterpret_cast<T*>(keys_.data()), kept_));
  kept_ = std::ssize(keys);
  if (kept_ < rules_.min_count) return static_cast<T>(rules_.empty_window);
  const KeyRange range = RangeOf(keys);
  if (rules_.IsNan(range.least) || rules_.IsNan(range.most)) return static_cast<T>(rules_.nan);
  mode_count_ = 0;
  if (rules_.is_mode) FindMode(keys, range);
  return rules_.Convert(rules_.is_mode ? mode_ : Median(keys, range));
}

template <typename T>
std::span<T> LargeWindow<T>::MakeKeys(const SelectionRules& rules, std::span<T> cells) {
  auto* const bytes = reinterpret_cast<std::byte*>(cells.data());
  int64_t size = 0;
  InParts(std::ssize(cells), [&](int64_t begin, int64_t end) {
    size +=
        kernels_.make_keys(rules, bytes + begin * sizeof(T), end - begin, bytes + size * sizeof(T));
  });
  return cells.first(size);
}

template <typename T>
KeyRange LargeWindow<T>::RangeOf(std::span<const T> keys) {
  KeyRange range;
  InParts(std::ssize(keys), [&](int64_t begin, int64_t end) {
    kernels_.widen(reinterpret_cast<const std::byte*>(&keys[begin]), end - begin, range);
  });
  return range;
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
T LargeWindow<T>::Median(std::span<T> keys, KeyRange range) {
  int64_t rank = (std::ssize(keys) - 1) / 2;
  for (; range.least < range.most; range = RangeOf(keys)) {
    if (keys.size() <= kFewKeys) {
      std::ranges::sort(keys);
      return keys[rank];
    }
    const Buckets buckets(range, HistogramBits(keys.size()));
    Count(keys, buckets);
    if (stopped_) break;
    size_t bucket = 0;
    for (; rank >= histogram_[bucket]; ++bucket) rank -= histogram_[bucket];
    const uint64_t first = buckets.least + (bucket << buckets.shift);
    if (buckets.shift == 0) return static_cast<T>(first);
    // The keys to drop run from the bucket's end, and wrap around.
    keys = MakeKeys({.ignored = {UINT64_MAX, first + (uint64_t{1} << buckets.shift), first - 1}},
                    keys);
  }
  return static_cast<T>(range.least);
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
void LargeWindow<T>::FindMode(std::span<T> keys, KeyRange range) {
  if (stopped_) return;
  if (range.least == range.most) return Offer(keys[0], std::ssize(keys));
  Buckets buckets(range, HistogramBits(keys.size()));
  if (buckets.shift == 0) {
    Count(keys, buckets);
    const auto most = std::ranges::max_element(histogram_);
    return Offer(static_cast<T>(buckets.least + (most - histogram_.begin())), *most);
  }
  if (HashRuns(keys)) return;

  buckets = Buckets(range, kPartitionBits);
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
    const std::span<T> bucket = keys.subspan(begin, ends[i] - begin);
    if (std::ssize(bucket) >= mode_count_) FindMode(bucket, RangeOf(bucket));
  }
}

template class LargeWindow<int8_t>;
template class LargeWindow<int16_t>;
template class LargeWindow<int32_t>;
template class LargeWindow<int64_t>;

}  // namespace adaptpool::internal
