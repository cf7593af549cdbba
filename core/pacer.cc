#include "core/pacer.h"

#include <algorithm>
#include <cstdint>

#include "core/arithmetic.h"

namespace adaptpool::internal {
namespace {

// Covers the latency of memory, and the time that the storing of a batch takes.
constexpr int64_t kLeadBytes = 16384;
// A cursor may overshoot the end of a run by a few lines.
constexpr int64_t kShortestRunBytes = 1 << 10;

constexpr int64_t kMostRuns = 512;

// The planes of one window of a volume are fetched in pieces of about this size, in turn.
constexpr int64_t kPieceBytes = 16384;
// Over all of them. Fetching a whole tile ahead would crowd the L2 cache.
constexpr int64_t kPlanesLeadBytes = 65536;

// A box of the input as runs of memory, in elements.
struct Runs {
  int64_t length = 1;
  int64_t used = 1;  // Of each run.
  // There is a run for each item, and each cell of the axes before this. At -1 there is just one.
  int axis = kAxes;
  int64_t count = 1;
};

Runs RunsOf(int64_t items, const Box& cells, const Layout& layout) {
  Runs runs;
  for (; runs.axis >= 0; --runs.axis) {
    const int64_t count = runs.axis == 0 ? items : cells[runs.axis - 1].size();
    const int64_t stride =
        runs.axis == 0 ? layout.input.elements : layout.input.stride[runs.axis - 1];
    const bool has_gaps = count > 1 && 8 * runs.length < 7 * stride;
    if (has_gaps && runs.length * layout.element_bytes >= kShortestRunBytes) {
      runs.count = items * Volume(cells, 0, runs.axis);
      break;
    }
    runs.length += (count - 1) * stride;
    runs.used *= count;
  }
  return runs;
}

// In elements, from this tile's input to that of the tile that ForEachTile most likely visits next.
int64_t DistanceToNextTile(const TileRef& ref, const Box& cells) {
  const Layout& layout = ref.plan.layout();
  const Range items = ref.tile.items;
  const int64_t to_next_items = items.size() * layout.input.elements;
  const bool item_by_item = layout.blocks.splits();
  if (!item_by_item && items.end < ref.job.items.end) return to_next_items;
  int64_t distance = 0;
  for (int axis = kAxes - 1; axis >= 0; --axis) {
    distance -= cells[axis].begin * layout.input.stride[axis];
    const int64_t next = ref.tile.cells[axis].end;
    if (next == ref.job.cells[axis].end) continue;
    if (!item_by_item) distance -= (items.begin - ref.job.items.begin) * layout.input.elements;
    return distance + ref.job.windows[axis][next].begin * layout.input.stride[axis];
  }
  return distance + to_next_items;
}

}  // namespace

void Pacer::BeginTile(const TileRef& ref, const Box& cells, const InputView& input, int64_t reach) {
  runs_.clear();
  // Regions take turns on planes that are in cache.
  if (input.end_byte - input.first_byte <= kLeadBytes || ref.plan.jobs.has_regions()) return;

  const Layout& layout = ref.plan.layout();
  const Range items = ref.tile.items;
  const Runs runs = RunsOf(items.size(), cells, layout);
  if (2 * runs.used < runs.length || runs.count > kMostRuns) return;
  const int64_t size = layout.element_bytes;
  const int64_t run_bytes = runs.length * size;
  bytes_per_row_ = static_cast<float>(runs.count * run_bytes) / static_cast<float>(ref.rows());
  const auto add = [&](int64_t first, int64_t bytes) {
    if (first < input.first_byte || first >= input.end_byte) return;
    const auto begin = reinterpret_cast<uintptr_t>(input.At(first));
    runs_.push_back({begin, begin + bytes});
  };
  const auto byte_of = [&](int64_t item, const PerAxis<int64_t>& point) {
    return (item * layout.input.elements + layout.input.Offset(point)) * size;
  };

  const int64_t distance = DistanceToNextTile(ref, cells) * size;
  if (runs.count == 1) {
    // The cursor stays a little ahead, and then goes on to the start of the next tile.
    const int64_t first = byte_of(items.begin, FirstPoint(cells));
    const int64_t lead = reach + kLeadBytes;
    if (distance > 0 && distance <= run_bytes + kLeadBytes) return add(first + lead, run_bytes);
    if (lead < run_bytes) add(first + lead, run_bytes - lead);
    return add(first + distance, std::min(lead, run_bytes));
  }

  // Several runs are read side by side. If they are read in step the cursor stays a few pieces
  // ahead in each, and otherwise it fetches the next tile whole.
  const bool in_step = runs.axis == 1 && items.size() == 1 && ref.tile.cells[0].size() == 1;
  const int64_t pieces = in_step ? std::max<int64_t>(run_bytes / kPieceBytes, 1) : 1;
  const int64_t piece_bytes = CeilDiv(run_bytes, pieces);
  const int64_t lead = std::min(CeilDiv(kPlanesLeadBytes, piece_bytes * runs.count) + 1, pieces);
  Box starts = cells;
  for (int axis = runs.axis; axis < kAxes; ++axis) starts[axis].end = starts[axis].begin + 1;
  for (int64_t piece = lead; piece < lead + pieces; ++piece) {
    const int64_t offset =
        piece < pieces ? piece * piece_bytes : distance + (piece - pieces) * piece_bytes;
    for (int64_t item = items.begin; item < items.end; ++item) {
      ForEachPoint(starts, [&](const PerAxis<int64_t>& point) {
        add(byte_of(item, point) + offset, piece_bytes);
        return true;
      });
    }
  }
}

// Takes the step with which the last batch would have just finished its course.
void Pacer::AdjustStep() {
  if (cursor_.step == 0) return;
  int64_t wanted = 0;
  int64_t covered = 0;
  for (const Stretch& stretch : course_) {
    if (&stretch + 1 == cursor_.next) {
      covered = wanted + static_cast<int64_t>(cursor_.left.begin - stretch.begin);
    }
    if (&stretch != &course_.back()) wanted += static_cast<int64_t>(stretch.end - stretch.begin);
  }
  // Rounded up, since to ask for a line twice costs less than to miss one.
  if (covered > 0) step_ = std::min(step_ * wanted / covered + 1, kCacheLine);
}

void Pacer::BeginBatch(Range rows, std::span<const Stretch> outputs) {
  AdjustStep();
  course_.assign(outputs.begin(), outputs.end());
  if (!runs_.empty()) {
    auto skipped = static_cast<int64_t>(bytes_per_row_ * static_cast<float>(rows.begin));
    auto left = static_cast<int64_t>(bytes_per_row_ * static_cast<float>(rows.size()));
    for (const Stretch& run : runs_) {
      const auto run_bytes = static_cast<int64_t>(run.end - run.begin);
      const int64_t bytes = std::min(run_bytes - skipped, left);
      if (bytes > 0) {
        course_.push_back({run.begin + skipped, run.begin + skipped + bytes});
        left -= bytes;
      }
      skipped = std::max<int64_t>(skipped - run_bytes, 0);
    }
  }
  const bool rests = course_.empty();
  course_.push_back({.begin = rests ? reinterpret_cast<uintptr_t>(this) : course_.back().end});
  cursor_ = {.left = course_[0],
             .step = static_cast<uintptr_t>(rests ? 0 : step_),
             .next = course_.data() + 1};
}

}  // namespace adaptpool::internal
