#include "core/cpu/tile_runner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "core/cpu/passes/envelope.h"
#include "core/cpu/passes/tile_writer.h"
#include "core/plan/selection.h"
#include "core/system/float_environment.h"

namespace adaptpool::internal {
namespace {

// With fewer tiles than this for each thread, threads share the blocks of a tile.
constexpr int64_t kTasksPerThread = 4;
// They wait for each other after a wave of blocks, in which each holds about this many results.
constexpr int64_t kWaveResults = 1 << 13;
constexpr int64_t kMostWaveBlocks = 64;
// Tables may take some MiB for each plan and thread, so a job of more plans keeps none.
constexpr size_t kMostPlansWithTables = 16;
// Filling this much takes about as long as a tile.
constexpr int64_t kFillBytes = 256 << 10;

PerAxis<int64_t> LastPoint(const Box& box) {
  return {box[0].end - 1, box[1].end - 1, box[2].end - 1, box[3].end - 1};
}

}  // namespace

void TileRunner::SetInput(std::span<const std::byte> bytes, int64_t first_byte) {
  input_ = {bytes.data(), first_byte, InputTail(bytes)};
}

bool TileRunner::Queue(const Task& task) {
  queue_.push_back(task);
  return queue_.size() < kMaxTasks || Flush().ok();
}

void TileRunner::AddItems(size_t plan, Range items) {
  plans_.ForEachTask(plan, items, [&](const Task& task) { return Queue(task); });
}

void TileRunner::AddBlock(size_t plan, int64_t element) {
  const CpuPlan& state = plans_[plan];
  const Layout& layout = state.layout();
  const int64_t item = element / layout.input.elements;
  const PerAxis<int64_t> coordinates = layout.blocks.BlockHolding(element);
  const Box block = layout.blocks.Block(coordinates);
  const Range groups = state.groups().Reading({item, item + 1});
  for (int64_t index = groups.begin; scheduler_.status().ok() && index < groups.end; ++index) {
    const CpuGroup group = state.Group(index);
    Box bins;
    Box blocks;
    for (int axis = 0; axis < kAxes; ++axis) {
      bins[axis] = Intersect(group.windows[axis].BinsOverlapping(block[axis]), group.bins[axis]);
      blocks[axis] = {coordinates[axis], coordinates[axis] + 1};
    }
    ForEachTile(group, layout, state.kernels.lanes, {item, item + 1}, bins, [&](const Tile& tile) {
      Task task = plans_.TaskFor(plan, index, group, tile);
      task.blocks = blocks;
      if (tile.blocks != blocks) {
        const auto [c0, c1, c2, c3] = FirstPoint(tile.bins);
        const PartialKey key = {static_cast<int64_t>(plan), index, item, c0, c1, c2, c3};
        task.partial = &partials_[key];
        if (coordinates == LastPoint(tile.blocks)) completed_.push_back(key);
      }
      return Queue(task);
    });
  }
}

void TileRunner::AddSlices(size_t plan, int64_t item, Range slices) {
  const CpuPlan& state = plans_[plan];
  const Range groups = state.groups().Reading({item, item + 1});
  for (int64_t index = groups.begin; scheduler_.status().ok() && index < groups.end; ++index) {
    const CpuGroup group = state.Group(index);
    ForEachTile(group, state.layout(), state.kernels.lanes, {item, item + 1},
                BinsEndingIn(state.layout(), group, slices),
                [&](const Tile& tile) { return Queue(plans_.TaskFor(plan, index, group, tile)); });
  }
}

void TileRunner::FillGaps(const PlanState& plan, OutputBuffers outputs) {
  if (!plan.groups.MayHaveGaps()) return;
  for (int64_t index = 0; index < plan.groups.size() && !scheduler_.Stopped(); ++index) {
    const ItemGroup group = plan.groups[index];
    if (!group.has_gaps) continue;
    // The group's other outputs are written over later.
    const auto fill = [&](std::span<std::byte> all, DType dtype, uint64_t bits) {
      const int64_t item_bytes = plan.layout().output.elements * SizeOf(dtype);
      const auto own =
          all.subspan(group.first_output_item * item_bytes, group.items.size() * item_bytes);
      scheduler_.ForEachIndex(CeilDiv(std::ssize(own), kFillBytes), [&](int64_t i) {
        const auto rest = own.subspan(i * kFillBytes);
        std::memcpy(rest.data(), &bits, SizeOf(dtype));
        Replicate(rest.data(), SizeOf(dtype), std::min(std::ssize(rest), kFillBytes));
      });
    };
    fill(outputs.output, plan.output.dtype, plan.empty_window_bits);
    if (plan.indices) fill(outputs.indices, plan.indices->dtype, ~uint64_t{0});
    if (plan.counts) fill(outputs.counts, DType::kInt64, 0);
  }
}

bool TileRunner::ShareEnvelope(const Task& a, const Task& b) const {
  return plans_[a.plan].find_extremes != nullptr && plans_[b.plan].find_extremes != nullptr &&
         a.plan != b.plan && a.first_element == b.first_element && a.tile == b.tile &&
         a.blocks == b.blocks;
}

void TileRunner::RunFrom(std::span<const Task> tasks, size_t first) const {
  if (first > 0 && ShareEnvelope(tasks[first - 1], tasks[first])) return;
  size_t end = first + 1;
  while (end < tasks.size() && ShareEnvelope(tasks[end - 1], tasks[end])) ++end;
  Envelope envelope;
  for (size_t i = first; i < end; ++i, envelope.Rewind())
    RunTask(tasks[i], end - first > 1 ? &envelope : nullptr);
}

void TileRunner::RunTask(const Task& task, Envelope* envelope) const {
  const PreparedPlan& plan = plans_[task.plan];
  const BlockGrid& grid = plan.layout().blocks;
  std::optional<CpuGroup> made;
  const CpuGroup& group = task.group == 0 ? plan.first_group : made.emplace(plan.Group(task.group));
  const TileRef ref = {plan,    task.group, group, task.tile, plan.geometry.filter.MaskOr(mask_),
                       envelope};
  const auto lease =
      plans_.size() > kMostPlansWithTables ? FreeList<Workspace>::Lease() : plan.workspaces.Take();
  std::optional<Workspace> own;
  Workspace& workspace = lease != nullptr ? *lease : own.emplace();

  if (Volume(task.tile.blocks) == 1) {
    workspace.writer.Begin(ref, outputs_[task.plan]);
    if (group.passes == Passes::kSelecting) {
      if (workspace.selector == nullptr) workspace.selector = Selector::For(plan.geometry);
      workspace.selector->Reduce(ref, input_, scheduler_, workspace.writer);
    } else {
      workspace.reducer.Reduce(
          ref, grid.Block(FirstPoint(task.blocks)), input_,
          [&](const ResultRows& rows) {
            workspace.writer.Write(rows, plan.kernels.store_indices, plan.kernels.lane_bytes);
          },
          workspace.writer.PackedValues());
    }
    workspace.writer.End();
    // The flag may also come from lanes that are ignored. If not, the tile is redone below.
    if (!SumsMayOverflow(plan.geometry) || !FloatEnvironment::Overflowed() ||
        workspace.writer.WroteOnlyFinite())
      return;
  }
  if (workspace.partials.empty()) workspace.partials.emplace_back();
  PartialResults& partial = task.partial != nullptr ? *task.partial : workspace.partials[0];
  ForEachPoint(task.blocks, [&](const PerAxis<int64_t>& block) {
    partial.AddBlock(ref, grid.Block(block), input_, block == FirstPoint(task.tile.blocks),
                     workspace.reducer);
    if (block == LastPoint(task.tile.blocks))
      partial.Write(ref, outputs_[task.plan], workspace.writer);
    return !scheduler_.Stopped();
  });
}

// Reduces a few blocks for each thread at a time, and merges them in order.
void TileRunner::RunTaskOnAllThreads(const Task& task) {
  const FloatEnvironment environment;
  const PreparedPlan& plan = plans_[task.plan];
  const CpuGroup group = plan.Group(task.group);
  const TileRef ref = {plan, task.group, group, task.tile, plan.geometry.filter.MaskOr(mask_)};
  const int64_t blocks = Volume(task.blocks);
  const auto block = [&](int64_t number) {
    PerAxis<int64_t> point;
    for (int axis = kAxes - 1; axis >= 0; number /= task.blocks[axis--].size()) {
      point[axis] = task.blocks[axis].begin + number % task.blocks[axis].size();
    }
    return plan.layout().blocks.Block(point);
  };
  const int64_t each =
      std::clamp(kWaveResults / (ref.rows() * ref.row_results()), kTasksPerThread, kMostWaveBlocks);
  const int64_t width = std::min(each * scheduler_.threads(), blocks);
  const auto workspace = plan.workspaces.Take();
  // The first holds the total, into which the very first block goes directly.
  std::vector<PartialResults>& partials = workspace->partials;
  partials.resize(std::max<size_t>(partials.size(), width + 1));
  for (int64_t first = 0; first < blocks; first += width) {
    const int64_t count = std::min(width, blocks - first);
    scheduler_.ForEachIndex(count, [&](int64_t i) {
      partials[first + i == 0 ? 0 : i + 1].AddBlock(ref, block(first + i), input_, /*first=*/true,
                                                    plan.workspaces.Take()->reducer);
    });
    if (scheduler_.Stopped()) return;
    for (int64_t i = first == 0 ? 1 : 0; i < count; ++i) {
      partials[0].Add(ref, block(first + i), input_, partials[i + 1]);
    }
  }
  partials[0].Write(ref, outputs_[task.plan], workspace->writer);
}

absl::Status TileRunner::Run(std::span<const Task> tasks) {
  for (size_t i = 0; !has_run_ && i < plans_.size(); ++i) FillGaps(plans_[i].geometry, outputs_[i]);
  has_run_ = true;
  // A tile of many blocks is a large share of the work if there are few such tiles.
  const auto is_long = [](const Task& task) { return Volume(task.blocks) > 2; };
  const int threads = scheduler_.threads();
  const bool shares = threads > 1 && threads <= plans_.most_at_once() &&
                      plans_.size() <= kMostPlansWithTables &&
                      std::ranges::count_if(tasks, is_long) < kTasksPerThread * threads;
  for (size_t i = 0; shares && i < tasks.size(); ++i) {
    if (is_long(tasks[i])) RunTaskOnAllThreads(tasks[i]);
  }
  while (!tasks.empty()) {
    const int64_t count = std::min(std::ssize(tasks), plans_.most_at_once());
    scheduler_.ForEachIndex(count, [&](int64_t i) {
      if (!shares || !is_long(tasks[i])) RunFrom(tasks.first(count), i);
    });
    tasks = tasks.subspan(count);
  }
  return scheduler_.status();
}

absl::Status TileRunner::Flush() {
  SortByInput(queue_);
  absl::Status status = Run(queue_);
  queue_.clear();
  for (const PartialKey& key : completed_) partials_.erase(key);
  completed_.clear();
  return status;
}

}  // namespace adaptpool::internal
