#include "core/pacer.h"

#include <algorithm>
#include <cstdint>

namespace adaptpool::internal {
namespace {

// Covers the latency of memory, and the time that the storing of a batch takes.
constexpr int64_t kLeadBytes = 16384;
// What is fetched further ahead has left the L2 cache before it is read.
constexpr int64_t kMostLeadBytes = 512 << 10;
// A cursor may overshoot the end of a run by a few lines.
constexpr int64_t kShortestRunBytes = 1 << 10;

// A box of the input as equally spaced runs of memory, in elements.
struct Runs {
  int64_t count = 1;
  int64_t stride = 0;
  int64_t length = 1;
  int64_t used = 1;  // Of each run.
};

Runs RunsOf(int64_t items, const Box& cells, const Layout& layout) {
  Runs runs = {.count = items, .stride = layout.input.elements};
  for (int axis = 0; axis < kAxes; ++axis) {
    if (runs.count == 1) {
      runs = {.count = cells[axis].size(), .stride = layout.input.stride[axis]};
    } else {
      runs.length += (cells[axis].size() - 1) * layout.input.stride[axis];
      runs.used *= cells[axis].size();
    }
  }
  if (8 * runs.length < 7 * runs.stride &&
      runs.length * layout.element_bytes >= kShortestRunBytes) {
    return runs;
  }
  return {.length = runs.count * runs.stride, .used = runs.count * runs.used};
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
  tile_ = {.address = reinterpret_cast<uintptr_t>(input.data)};
  bytes_per_row_ = 0;
  // Regions take turns on planes that are in cache.
  if (input.end_byte - input.first_byte <= kLeadBytes || ref.plan.jobs.has_regions()) return;

  const Layout& layout = ref.plan.layout();
  const Runs runs = RunsOf(ref.tile.items.size(), cells, layout);
  if (2 * runs.used < runs.length) return;
  const int64_t size = layout.element_bytes;
  const int64_t bytes = runs.count * runs.length * size;
  const int64_t distance = DistanceToNextTile(ref, cells) * size;

  // The cursor stays a little ahead if the next tile goes on from this one, or else fetches it
  // whole.
  const bool goes_on = distance > 0 && distance <= bytes;
  const bool leads = runs.count == 1 && (goes_on || bytes > kMostLeadBytes);
  if ((leads ? reach : bytes) > kMostLeadBytes) return;
  const int64_t first =
      (ref.tile.items.begin * layout.input.elements +
       layout.input.Offset({cells[0].begin, cells[1].begin, cells[2].begin, cells[3].begin})) *
          size +
      (leads ? reach + kLeadBytes : distance);
  if (first < input.first_byte || first >= input.end_byte) return;

  tile_.address = reinterpret_cast<uintptr_t>(input.At(first));
  if (runs.count > 1) {
    tile_.run_end = tile_.address + runs.length * size;
    tile_.stride = runs.stride * size;
    tile_.gap = tile_.stride - runs.length * size;
  }
  bytes_per_row_ = static_cast<float>(bytes) / static_cast<float>(ref.rows());
}

void Pacer::BeginBatch(Range rows) {
  uintptr_t covered = cursor_.address - batch_.address;
  if (cursor_.run_end != batch_.run_end) {
    covered -= (cursor_.run_end - batch_.run_end) / batch_.stride * batch_.gap;
  }
  if (covered > 0) {
    step_ = batch_bytes_ * static_cast<float>(batch_.step) /
            static_cast<float>(static_cast<int64_t>(covered));
  }

  batch_ = tile_;
  if (bytes_per_row_ > 0) {
    batch_bytes_ = bytes_per_row_ * static_cast<float>(rows.size());
    // Rounded up, since to ask for a line twice costs less than to miss one.
    batch_.step = step_ < kCacheLine ? static_cast<int64_t>(step_) + 1 : kCacheLine;
    const auto done = static_cast<int64_t>(bytes_per_row_ * static_cast<float>(rows.begin));
    const uintptr_t runs = batch_.gap == 0 ? 0 : done / (batch_.stride - batch_.gap);
    batch_.address += done + runs * batch_.gap;
    batch_.run_end += runs * batch_.stride;
  }
  cursor_ = batch_;
}

}  // namespace adaptpool::internal
