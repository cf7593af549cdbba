#ifndef ADAPTPOOL_CORE_CPU_PASSES_LARGE_WINDOW_H_
#define ADAPTPOOL_CORE_CPU_PASSES_LARGE_WINDOW_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "adaptpool/buffer.h"
#include "core/cpu/kernels/selection_kernels.h"
#include "core/cpu/tiles/scheduler.h"

namespace adaptpool::internal {

// The mode or median of one window at a time, in time linear in its cells. It works on a copy,
// since cells steer it, and an input in shared memory may change at any moment. `T` is the type of
// the keys.
template <typename T>
class LargeWindow {
 public:
  LargeWindow(const SelectionRules& rules, const SelectionKernels& kernels)
      : rules_(rules), kernels_(kernels) {}

  void BeginTile(const Scheduler& scheduler);
  // What it keeps for the next tile is a few MiB at most.
  void EndTile();

  // Starts a window of up to `cells`.
  void Begin(int64_t cells);
  // Takes `count` cells that are `step` elements apart, but for those whose entry in `mask` is 0.
  void Add(const std::byte* cells, int64_t count, int64_t step, const std::byte* mask,
           int64_t mask_step);

  // The window's output, and then its count. Once the job has stopped, they mean nothing.
  T Select();
  int64_t kept() const { return kept_; }

  bool stopped() const { return stopped_; }

 private:
  // A histogram of keys. Its bucket i starts at the key least + (i << shift).
  struct Buckets {
    // There are 2^bits at most.
    Buckets(KeyRange range, int bits);
    size_t Of(T key) const { return (static_cast<uint64_t>(key) - least) >> shift; }

    uint64_t least = 0;
    int shift = 0;
    size_t size = 0;
  };

  // Calls `visit(begin, end)` on the parts of [0, count), until the job stops.
  template <class Visit>
  void InParts(int64_t count, Visit visit);

  // Turns cells into keys in place, and returns those that `rules` keep.
  std::span<T> MakeKeys(const SelectionRules& rules, std::span<T> cells);
  KeyRange RangeOf(std::span<const T> keys);
  void Count(std::span<const T> keys, Buckets buckets);
  T Median(std::span<T> keys, KeyRange range);
  // These two offer each distinct key. The second gives up if there are many.
  void FindMode(std::span<T> keys, KeyRange range);
  bool HashRuns(std::span<const T> keys);
  void Offer(T key, int64_t count);

  const SelectionRules& rules_;
  const SelectionKernels& kernels_;
  const Scheduler* scheduler_ = nullptr;
  bool stopped_ = false;
  int64_t unchecked_cells_ = 0;

  Buffer keys_;
  int64_t kept_ = 0;
  std::vector<int64_t> histogram_;
  absl::flat_hash_map<T, int64_t> counts_;
  T mode_ = 0;
  int64_t mode_count_ = 0;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_PASSES_LARGE_WINDOW_H_
