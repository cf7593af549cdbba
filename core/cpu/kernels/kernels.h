// The SIMD kernels, with their types erased. They know windows and nothing else: no rank, layout or
// operator. They never allocate, log or fail.
//
// A window's *terms* are the cells, or the rows, that it reduces.
// Results are *lanes* of 4 or 8 bytes, whatever the input's dtype. A *position* counts cells
// of the pooled axes from the start of what is being read, and always fits 32 bits because a kernel
// sees one block at most.
//
// Unless it says otherwise, a kernel may read and write up to kSlackBytes past the end of a scratch
// array. It never overwrites a finished result, so rows may be packed without gaps.

#ifndef ADAPTPOOL_CORE_CPU_KERNELS_KERNELS_H_
#define ADAPTPOOL_CORE_CPU_KERNELS_KERNELS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "adaptpool/dtype.h"
#include "core/base/arithmetic.h"
#include "core/base/bit_range.h"

namespace adaptpool::internal {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kMaxVectorBytes = 64;
inline constexpr int64_t kSlackBytes = 4 * kMaxVectorBytes;

// A mean's bound allows 64 roundings, of which the compensated merges take a few. The kernels for
// narrow windows add this many cells one after another.
inline constexpr int64_t kMaxNarrowSum = 32;
// `reduce_rows` adds this many before it compensates, as sums of sums, in 24 roundings at most.
inline constexpr int32_t kMaxRowSum = 128;

// Reading from this many places in turn draws up to half as much again from memory as reading in
// order does, since the hardware prefetches each.
inline constexpr int64_t kStreams = 4;
// The hardware does most for such streams. Prefetching more than a line in so many bytes slows it.
inline constexpr int64_t kSparsePrefetchStep = 256;

// Lets a kernel load a whole vector at any element of the input, by serving loads near the input's
// end from a padded copy.
class InputTail {
 public:
  // For scratch memory, which has slack of its own.
  InputTail() = default;

  explicit InputTail(std::span<const std::byte> input) {
    const auto last = input.last(std::min<size_t>(input.size(), kMaxVectorBytes));
    begin_ = reinterpret_cast<uintptr_t>(last.data());
    std::copy(last.begin(), last.end(), copy_);
  }

  // Whether a vector loaded `offset` bytes after `base` lies inside the input.
  bool IsClear(const std::byte* base, int64_t offset) const {
    return reinterpret_cast<uintptr_t>(base) + offset < begin_;
  }

  const std::byte* Redirect(const std::byte* element) const {
    const auto address = reinterpret_cast<uintptr_t>(element);
    return address < begin_ ? element : copy_ + (address - begin_);
  }

 private:
  uintptr_t begin_ = UINTPTR_MAX;
  std::byte copy_[2 * kMaxVectorBytes] = {};
};

// Partial results in scratch memory: two parallel arrays of lanes. `indices` holds the position of
// each maximum, or the rounding error of each long sum.
struct Partials {
  Partials operator+(int64_t bytes) const { return {values + bytes, indices + bytes}; }

  std::byte* values = nullptr;
  std::byte* indices = nullptr;
};

// What a kernel reads: the input, or the partial results of an earlier pass.
struct Source {
  const std::byte* values = nullptr;
  // The positions that an earlier pass found, to which this pass adds its own. May be null.
  const std::byte* indices = nullptr;
  // Kernels::flip, or 0 if an earlier pass has applied it.
  uint64_t flip = 0;
  const InputTail* tail = nullptr;
  // With each line that it reads, a kernel prefetches the one this many bytes on. From scratch that
  // leads to upcoming input, so memory stays busy in a second pass too.
  int64_t prefetch_distance = 0;
};

// Windows of any rank as lists: window i is positions[bounds[i]] to positions[bounds[i + 1] - 1].
// They ascend, and no window is empty.
struct WindowLists {
  const int32_t* positions = nullptr;
  const int32_t* bounds = nullptr;
  int64_t count = 0;
  int64_t widest = 0;
};

// Windows of one axis as ranges: window i is [starts[i], ends[i]).
struct Spans {
  const int32_t* starts = nullptr;
  const int32_t* ends = nullptr;
  int64_t count = 0;
};

// `reduce_rows` is quickest on short rows if it has those of this many items at a time.
inline constexpr int64_t kSweptItems = 4;

// Reduces whole rows of the input, element by element. There is one result row for each window of
// each item; this call makes `rows` of them, starting from window `first_window` of the first item.
struct RowArgs {
  Source source;
  WindowLists windows;
  int64_t first_window = 0;
  int64_t rows = 0;
  int64_t columns = 0;         // Elements in a row.
  int64_t position_bytes = 0;  // From one position to the next.
  int64_t item_bytes = 0;
  // The most terms that one sweep along a row takes in. It decides the order of additions.
  int32_t sweep_terms = 0;
  std::array<Partials, 2> spare;  // Each is scratch for one row.
  Partials out;
  int64_t out_row_bytes = 0;
  // Whether a sum of floats, in one sweep, is divided by its number of terms as `store_values`
  // would.
  bool divides = false;
};

// `reduce_kept_rows` adds this many terms one after another, and joins such sweeps without loss.
inline constexpr int64_t kKeptSweepTerms = 16;

// What the cells of a term are multiplied by. With a factor of 0 it is left out.
struct TermWeights {
  double factor = 1;
  // One more for each cell, followed by a vector's slack. It may be null.
  const std::byte* of_cells = nullptr;
};

// What `reduce_kept_rows` takes beside RowArgs. It leaves out some cells, and counts the others. A
// window may have no terms. With none kept, a result is one that any cell beats.
struct KeptArgs {
  BitRange ignored;
  // The first item's entry for position 0 and column 0. Null if there is no mask.
  const std::byte* mask = nullptr;
  const InputTail* mask_tail = nullptr;
  // With this, an entry stands for a whole term. Otherwise each element has its own.
  bool masks_terms = false;
  int64_t mask_position_bytes = 0;
  // Floats as wide as the lanes, laid out as RowArgs::out is.
  std::byte* counts = nullptr;

  // The rest is for the kernel of summing_kernels.h, whose `counts` may be null. This is called
  // with a term, and its place in a sweep. What it gives must last until that place is given again.
  const absl::FunctionRef<TermWeights(const int32_t* term, int64_t place)>* weigh = nullptr;
  bool weighs_cells = false;
  bool float32_weights = false;  // Otherwise they are as the lanes, which are then float64.
  Partials weight_sums = {};     // May be null.
};

// A window of fewer vectors is quicker without a long part. A longer one would round too often.
inline constexpr int64_t kLeastLongGroups = 28;

// Reduces windows along each row of [position][channel], into [row][window][channel].
struct SpanArgs {
  Source source;
  Spans windows;
  int64_t channels = 0;  // Half a vector at most.
  int64_t rows = 0;
  int64_t row_bytes = 0;
  Partials out;
};

// This many consecutive results share one loop over their terms, and are transposed back together.
// A row's last team steps back to end with it. In a shorter row it has idle members, except that a
// lone result is a team of one.
inline constexpr int64_t kTeam = 4;

// The terms of each team in turn, as [term][member].
struct Teams {
  const int32_t* widths = nullptr;  // The most terms that a member has.
  // Bytes into the transposed strip. At 0 is a neutral vector, for a member that has no more terms.
  const int32_t* offsets = nullptr;
  const int32_t* positions = nullptr;  // Only for indices. A neutral vector's is 0.
};

// Some consecutive teams, and the columns (elements) that are transposed for them.
struct Strip {
  int32_t first_column = 0;
  int32_t columns = 0;
  int32_t teams = 0;
};

// The most columns that are transposed past a strip's last.
inline constexpr int64_t kSpareColumns = 16;

// Reduces narrow windows in each row of [position][channel], one row per lane, into
// [row][window][channel]. It reads whole vectors of rows, and up to a vector past each.
struct TransposedArgs {
  Source source;
  std::span<const Strip> strips;
  Teams teams;
  // For ranked kernels that read the input: what to XOR into each column, for its flip and rank.
  const int32_t* column_flips = nullptr;
  int64_t results = 0;  // Of a row.
  int64_t rows = 0;
  int64_t row_bytes = 0;

  Partials transposed;  // Scratch for a strip.
  Partials out;
  int64_t out_row_bytes = 0;
};

// The windows of one axis with an entry for each result, so repeated for each channel.
struct ResultWindows {
  int64_t most_terms() const { return CeilDiv(widest, dilation); }
  // No result from this one on has a cell before this position. Clipping can make dilated starts
  // decrease.
  int32_t FirstPosition(int64_t result) const {
    return std::max(spans.starts[result] - dilation + 1, 0);
  }

  Spans spans;
  const int32_t* offsets = nullptr;  // Each result's first element, padded to a whole vector.
  int64_t widest = 0;                // A span, of which a window has every `dilation`th position.
  int32_t dilation = 1;
  int64_t channels = 0;
};

// Reduces narrow windows of a single row, one result per lane. It gives the very bytes of
// `transposed`. It reads every window as if it were the widest, and up to 16 bytes more.
struct GatherArgs {
  Source source;
  ResultWindows windows;
  Partials out;
};

// The windows of `permute` may have this many more cells than it has vectors.
inline constexpr int64_t kSparePermuteTerms = 2;
// The most vectors of `permute` if its source has indices.
inline constexpr int64_t kMostSecondPassVectors = 2;

// Reduces narrow windows, one result per lane, into packed rows. For each vector of results it
// loads `vectors` of elements, from their FirstPosition on, and picks every cell from those. A
// row's last vector of results steps back to end with it. It gives the very bytes of `transposed`.
struct PermuteArgs {
  Source source;
  ResultWindows windows;
  int64_t vectors = 0;
  int64_t rows = 0;
  int64_t row_bytes = 0;
  Partials out;
};

// Where outputs go.
struct Target {
  std::byte* bytes = nullptr;
  // Whether to write past the caches. Each row must then be whole cache lines, and FinishStreaming
  // must follow.
  bool streamed = false;
};

// Lets other threads see what this one has streamed.
void FinishStreaming();

// Writes exactly `count` outputs, from as many packed lanes.
struct StoreArgs {
  const std::byte* lanes = nullptr;
  int64_t count = 0;
  // Avg takes them as rows, of which the last may be short. It divides by the product of a row's
  // size and a column's.
  int64_t columns = 0;
  const double* row_sizes = nullptr;        // Null if all are 1.
  const std::byte* column_sizes = nullptr;  // Lanes.
  bool powers_of_two = false;               // Whether every size is a power of two.
  uint64_t flip = 0;
  // For means that are rounded to integers: see Summing and PlanState.
  long double avoided = 0;
  const std::byte* extra_sums = nullptr;
  Target out;
};

// Writes exactly `count` indices, each a lane plus `base`.
using StoreIndicesFn = void (*)(const std::byte* lanes, int64_t count, int64_t base, Target out);

// Ranked kernels take positions below this.
inline constexpr int64_t kRanks = 1 << 15;

// Their Source::flip, from that of the kernels which they stand in for.
constexpr uint64_t RankedFlip(uint64_t flip, int64_t position = 0) {
  return flip << 16 | 2 * (kRanks - 1 - position);
}

// The kernels of one dtype and reduction, for the best instruction set that the machine has.
struct Kernels {
  bool divides() const { return divisors != nullptr; }
  bool indexed() const { return store_indices != nullptr; }
  // Rounds a number of lanes up.
  int64_t WholeVectors(int64_t count) const { return (count + lanes - 1) & -lanes; }

  int64_t lanes = 0;  // In a vector.
  int64_t lane_bytes = 0;
  // Whether the input's elements are lanes as they stand.
  bool native = false;
  // XORed into each lane that is loaded or stored. It turns min into max and unsigned into signed.
  uint64_t flip = 0;

  // These read the input.
  void (*reduce_rows)(const RowArgs&) = nullptr;
  void (*reduce_kept_rows)(const RowArgs&, const KeptArgs&) = nullptr;
  void (*wide_of_input)(const SpanArgs&) = nullptr;
  void (*transposed_of_input)(const TransposedArgs&) = nullptr;

  // For small integers, a first pass of one sweep can leave narrower lanes that are still exact.
  int64_t compact_bytes = 0;
  void (*reduce_rows_to_compact)(const RowArgs&) = nullptr;
  void (*transposed_of_compact)(const TransposedArgs&) = nullptr;

  // These read lanes.
  void (*reduce_rows_of_lanes)(const RowArgs&) = nullptr;  // It takes no indices.
  void (*wide)(const SpanArgs&) = nullptr;
  void (*transposed)(const TransposedArgs&) = nullptr;
  void (*gather)(const GatherArgs&) = nullptr;
  void (*permute)(const PermuteArgs&) = nullptr;
  int64_t most_permute_vectors = 0;

  // For 8- and 16-bit elements, quicker passes that keep a value and its index in one lane. They
  // are not for long windows. `split` turns their results into this table's, in place, and fails if
  // one is NaN, since they do not find the last.
  const Kernels* ranked = nullptr;  // Null for a min of floats.
  bool (*split)(Partials results, int64_t count) = nullptr;

  // Merges exactly `count` results of a later block into `total`. Here the indices of both are
  // int64, since they count from the start of the plane. A sum that is no longer finite has the
  // total from before in place of its rounding error.
  void (*merge)(const std::byte* values, const std::byte* indices, int64_t count,
                Partials total) = nullptr;

  // For avg: out[row][column] = row_sizes[row] * column_sizes[column], as lanes.
  void (*divisors)(const double* row_sizes, int64_t rows, const double* column_sizes,
                   int64_t columns, std::byte* out) = nullptr;
  void (*store_values)(const StoreArgs&) = nullptr;

  StoreIndicesFn store_indices = nullptr;       // From lanes to the index dtype.
  StoreIndicesFn widen_indices = nullptr;       // From lanes to int64.
  StoreIndicesFn store_wide_indices = nullptr;  // From int64 to the index dtype.
};

// One per kind of reduction, each in a file of its own so that they compile side by side.
Kernels SumKernels(DType input);
// Of these, only `reduce_kept_rows` reads integers of less than 64 bits.
Kernels IntegerSumKernels(DType input);
Kernels MaxKernels(DType input);
Kernels ArgMaxKernels(DType input, DType index_dtype);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_CPU_KERNELS_KERNELS_H_
