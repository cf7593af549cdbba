#ifndef ADAPTPOOL_CORE_CPU_TILES_SCRATCH_H_
#define ADAPTPOOL_CORE_CPU_TILES_SCRATCH_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/cpu/kernels/kernels.h"

namespace adaptpool::internal {

// An aligned array that only grows, with the slack that kernels need after it. It starts as zeros,
// so that the lanes which kernels read and ignore are never uninitialized.
template <typename T = std::byte>
class Scratch {
 public:
  // Makes room for `count` elements. The contents are lost if the array moves.
  T* Reserve(int64_t count) {
    const size_t lines = (count * sizeof(T) + kSlackBytes) / sizeof(Line) + 1;
    if (lines > lines_.size()) {
      const size_t grown = std::max(lines, lines_.size() + lines_.size() / 4);
      lines_ = std::vector<Line>(grown);
    }
    return data();
  }

  // Frees it if it has grown past `bytes`.
  void Trim(size_t bytes) {
    if (lines_.size() * sizeof(Line) > bytes) lines_ = std::vector<Line>();
  }

  T* data() { return reinterpret_cast<T*>(lines_.data()); }
  const T* data() const { return reinterpret_cast<const T*>(lines_.data()); }

 private:
  struct alignas(kMaxVectorBytes) Line {
    std::byte bytes[kMaxVectorBytes];
  };

  std::vector<Line> lines_;
};

class PartialsScratch {
 public:
  Partials Reserve(int64_t bytes) { return {values_.Reserve(bytes), indices_.Reserve(bytes)}; }
  void Trim(size_t bytes) {
    values_.Trim(bytes);
    indices_.Trim(bytes);
  }

 private:
  Scratch<> values_;
  Scratch<> indices_;
};

// Scratch that follows a kernel or a row has no bound. More than this is not kept after a tile.
inline constexpr size_t kMostKeptScratch = 4 << 20;

// Where a thread works, whichever operator it runs, so that this stays in its caches. Nothing in it
// means anything after a tile.
struct ThreadScratch {
  static ThreadScratch& Get() {
    thread_local ThreadScratch scratch;
    return scratch;
  }

  PartialsScratch spare[2];
  PartialsScratch rows;
  Scratch<> row_counts;
  PartialsScratch row_extra_sums;
  Scratch<> weights;
  Scratch<> edge_sums;
  PartialsScratch transposed;
  PartialsScratch results;
  Scratch<> counts;
  PartialsScratch extra_sums;
  Scratch<> wide_indices;
  // A tile's outputs, before they are copied to their places.
  PartialsScratch staged;
  Scratch<> staged_counts;
  PartialsScratch slid[3];    // Cells, their counts and their extra sums.
  PartialsScratch packed[3];  // Rows of their windows.
  Scratch<> gradient[3];
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_TILES_SCRATCH_H_
