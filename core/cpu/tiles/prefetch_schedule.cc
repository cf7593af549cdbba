#include "core/cpu/tiles/prefetch_schedule.h"

#include <algorithm>
#include <cstdint>

#include "core/base/arithmetic.h"

namespace adaptpool::internal {
namespace {

// A cursor may overshoot the end of a run by a few lines.
constexpr int64_t kShortestRunBytes = 1 << 10;

constexpr int64_t kMostRuns = 512;

// The planes of one window of a volume are fetched in pieces of about this size, in turn.
constexpr int64_t kPieceBytes = 8192;
// Over all of them. Fetching a whole tile ahead would crowd the L2 cache.
constexpr int64_t kPlanesLeadBytes = 16384;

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

// The order in which an extent is read. Its *head* is fetched while the one before it is read.
class Route {
 public:
  // The head of a single run is `lead` bytes.
  Route(const Extent& extent, const Layout& layout, int64_t lead)
      : extent_(extent),
        layout_(layout),
        runs_(RunsOf(extent.items.size(), extent.cells, layout)),
        run_bytes_(runs_.length * layout.element_bytes),
        piece_bytes_(run_bytes_),
        head_bytes_(is_one_run() ? std::min(lead, run_bytes_) : run_bytes_) {
    // Several runs are read side by side. If they are in step the cursor stays a few pieces ahead
    // in each, and otherwise it fetches them whole.
    if (is_one_run() || !extent.in_step || runs_.axis != 1) return;
    piece_bytes_ = CeilDiv(run_bytes_, std::max<int64_t>(run_bytes_ / kPieceBytes, 1));
    const int64_t pieces = CeilDiv(kPlanesLeadBytes, piece_bytes_ * runs_.count) + 1;
    head_bytes_ = std::min(pieces * piece_bytes_, run_bytes_);
  }

  bool is_worth_fetching() const {
    return 2 * runs_.used >= runs_.length && runs_.count <= kMostRuns;
  }
  bool is_one_run() const { return runs_.count == 1; }
  int64_t bytes() const { return runs_.count * run_bytes_; }
  int64_t first_byte() const { return ByteOf(extent_.items.begin, FirstPoint(extent_.cells)); }

  // Each calls `add(first_byte, bytes)` for every piece in turn.
  template <class Add>
  void AddHead(Add add) const {
    AddPieces({0, head_bytes_}, add);
  }
  template <class Add>
  void AddRest(Add add) const {
    AddPieces({head_bytes_, run_bytes_}, add);
  }

 private:
  int64_t ByteOf(int64_t item, const PerAxis<int64_t>& point) const {
    return (item * layout_.input.elements + layout_.input.Offset(point)) * layout_.element_bytes;
  }

  template <class Add>
  void AddPieces(Range part, Add add) const {
    if (part.empty()) return;
    if (is_one_run()) return add(first_byte() + part.begin, part.size());
    Box starts = extent_.cells;
    for (int axis = runs_.axis; axis < kAxes; ++axis) starts[axis].end = starts[axis].begin + 1;
    for (int64_t offset = part.begin; offset < part.end; offset += piece_bytes_) {
      for (int64_t item = extent_.items.begin; item < extent_.items.end; ++item) {
        ForEachPoint(starts, [&](const PerAxis<int64_t>& point) {
          add(ByteOf(item, point) + offset, std::min(piece_bytes_, part.end - offset));
          return true;
        });
      }
    }
  }

  const Extent& extent_;
  const Layout& layout_;
  Runs runs_;
  int64_t run_bytes_;
  int64_t piece_bytes_;
  int64_t head_bytes_;  // Of each run.
};

}  // namespace

void PrefetchSchedule::BeginTile(const TileRef& ref, const Extent& own, const Extent& next,
                                 const InputView& input, int64_t lead) {
  runs_.clear();
  // Regions take turns on planes that are in cache.
  if (input.end_byte - input.first_byte <= kLeadBytes || ref.plan.groups().has_regions()) return;

  const Route route(own, ref.plan.layout(), lead);
  if (!route.is_worth_fetching()) return;
  int64_t total = 0;
  const auto add = [&](int64_t first, int64_t bytes) {
    if (first >= input.end_byte) return;
    const auto begin = reinterpret_cast<uintptr_t>(input.At(first));
    runs_.push_back({begin, begin + bytes});
    total += bytes;
  };
  if (next.items.empty()) {
    route.AddRest(add);
  } else {
    const Route following(next, ref.plan.layout(), lead);
    const int64_t distance = following.first_byte() - route.first_byte();
    if (route.is_one_run() && following.is_one_run() && distance > 0 &&
        distance <= route.bytes() + kLeadBytes) {
      // Here the lead may be longer than a tile.
      add(route.first_byte() + lead, route.bytes());
    } else {
      route.AddRest(add);
      if (following.is_worth_fetching()) following.AddHead(add);
    }
  }
  const auto rows = static_cast<float>(ref.rows());
  fetched_per_row_ = static_cast<float>(std::max(total, route.bytes())) / rows;
  read_per_row_ = static_cast<float>(route.bytes()) / rows;
}

void PrefetchSchedule::CountAdvances() {
  if (cursor_.step == 0) return;
  auto covered = static_cast<int64_t>(cursor_.left.begin - cursor_.next[-1].begin);
  for (const Stretch* stretch = course_.data(); stretch + 1 != cursor_.next; ++stretch) {
    covered += static_cast<int64_t>(stretch->end - stretch->begin);
  }
  if (covered > 0)
    work_per_advance_ = work_ * static_cast<float>(cursor_.step) / static_cast<float>(covered);
}

void PrefetchSchedule::BeginBatch(Range rows, std::span<const Stretch> outputs) {
  CountAdvances();
  course_.assign(outputs.begin(), outputs.end());
  int64_t wanted = 0;
  for (const Stretch& stretch : outputs)
    wanted += static_cast<int64_t>(stretch.end - stretch.begin);
  work_ = static_cast<float>(wanted);
  if (!runs_.empty()) {
    work_ += read_per_row_ * static_cast<float>(rows.size());
    auto skipped = static_cast<int64_t>(fetched_per_row_ * static_cast<float>(rows.begin));
    auto left = static_cast<int64_t>(fetched_per_row_ * static_cast<float>(rows.size()));
    wanted += left;
    for (auto run = runs_.begin(); left > 0 && run != runs_.end(); ++run) {
      const auto run_bytes = static_cast<int64_t>(run->end - run->begin);
      const int64_t bytes = std::min(run_bytes - skipped, left);
      if (bytes > 0) {
        course_.push_back({run->begin + skipped, run->begin + skipped + bytes});
        left -= bytes;
      }
      skipped = std::max<int64_t>(skipped - run_bytes, 0);
    }
  }
  const bool rests = course_.empty();
  course_.push_back({.begin = rests ? reinterpret_cast<uintptr_t>(this) : course_.back().end});
  // Rounded up, since to ask for a line twice costs less than to miss one.
  const float step = rests ? 0 : work_per_advance_ * static_cast<float>(wanted) / work_ + 1;
  cursor_ = {.left = course_[0],
             .step = static_cast<uintptr_t>(std::min<float>(step, kCacheLine)),
             .next = course_.data() + 1};
}

}  // namespace adaptpool::internal
