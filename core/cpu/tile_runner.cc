#include "core/cpu/tile_runner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/out_of_memory.h"
#include "core/cpu/passes/tile_writer.h"
#include "core/system/float_environment.h"

namespace adaptpool::internal {
namespace {

// Bounds the queue at about 2 MiB, which is the tiles of about 2 GiB of input.
constexpr size_t kMaxTasks = 1 << 13;
// With fewer tiles than this for each thread, threads share the blocks of a tile.
constexpr int64_t kTasksPerThread = 4;
// They wait for each other after a wave of blocks, in which each holds about this many results.
constexpr int64_t kWaveResults = 1 << 13;
constexpr int64_t kMostWaveBlocks = 64;
// What fits the L2 cache with room to spare.
constexpr int64_t kSharedBytes = 384 << 10;
// Waking a thread takes longer than this much work.
constexpr int64_t kMinParallelWork = 1 << 17;
// Filling this much takes about as long as a tile.
constexpr int64_t kFillBytes = 256 << 10;

struct Workspace {
  TileReducer reducer;
  TileWriter writer;
  PartialResults partial;
};

// The tiles of several plans take turns, and with a workspace each they keep their tables.
Workspace& ThisThreadsWorkspace(size_t plan) {
  thread_local std::array<Workspace, 4> workspaces;
  return workspaces[plan % workspaces.size()];
}

PerAxis<int64_t> LastPoint(const Box& box) {
  return {box[0].end - 1, box[1].end - 1, box[2].end - 1, box[3].end - 1};
}

absl::Status CheckBuffer(size_t plan, const char* name, size_t size, int64_t expected) {
  if (static_cast<int64_t>(size) == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("outputs[", plan, "].", name, " has ", size,
                                                 " bytes, but the plan writes ", expected));
}

}  // namespace

absl::Status TileRunner::Check(std::span<const Plan> plans,
                               std::span<const OutputBuffers> outputs) {
  if (plans.empty() || plans.size() != outputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", plans.size(), " plans and ", outputs.size(),
                     " outputs; expected the same number, and at least one"));
  }
  absl::Status status;
  for (size_t i = 0; status.ok() && i < plans.size(); ++i) {
    const PlanState& plan = plans[i].state();
    if (plan.input != plans[0].input()) {
      return absl::InvalidArgumentError(
          absl::StrCat("plans[", i, "] was made for another input than plans[0]"));
    }
    status.Update(CheckBuffer(i, "output", outputs[i].output.size(), plan.output_bytes));
    status.Update(CheckBuffer(i, "indices", outputs[i].indices.size(), plan.index_bytes));
    status.Update(CheckBuffer(i, "counts", outputs[i].counts.size(), plan.count_bytes));
  }
  return status;
}

TileRunner::TileRunner(std::span<const Plan> plans, std::span<const OutputBuffers> outputs,
                       const RunOptions& options)
    : outputs_(outputs), options_(options) {
  plans_.reserve(plans.size());
  for (const Plan& plan : plans) plans_.emplace_back(plan.state());
  if (TotalCost(plans).work < kMinParallelWork) options_.executor = nullptr;
}

void TileRunner::SetInput(std::span<const std::byte> bytes, int64_t first_byte) {
  input_ = {bytes.data(), first_byte, InputTail(bytes)};
}

bool TileRunner::Queue(Task task, const CpuGroup& group) {
  if (plans_.size() > 1) {
    const Shape& item = plans_[task.plan].layout().input;
    task.first_element = task.tile.items.begin * item.elements;
    for (int axis = 0; axis < kAxes; ++axis) {
      task.first_element +=
          group.windows[axis][task.tile.bins[axis].begin].begin * item.stride[axis];
    }
  }
  tasks_.push_back(task);
  return tasks_.size() < kMaxTasks || Flush().ok();
}

void TileRunner::AddItems(size_t plan, Range items) {
  const CpuPlan& state = plans_[plan];
  const Layout& layout = state.layout();
  // Every region, and every plan, takes its turn on a few planes while they are in cache.
  const int64_t step =
      state.groups().has_regions() || plans_.size() > 1
          ? RoundUp(kSharedBytes / (layout.input.elements * layout.element_bytes) + 1,
                    state.kernels.lanes)
          : items.size();
  for (Range part = {items.begin, items.begin}; part.end < items.end;) {
    part = {part.end, std::min(part.end + step, items.end)};
    const Range groups = state.groups().Reading(part);
    for (int64_t index = groups.begin; status_.ok() && index < groups.end; ++index) {
      const CpuGroup group = state.Group(index);
      ForEachTile(group, layout, state.kernels.lanes, Intersect(part, group.items), group.bins,
                  [&](const Tile& tile) { return Queue({plan, index, tile, tile.blocks}, group); });
    }
  }
}

void TileRunner::AddBlock(size_t plan, int64_t element) {
  const CpuPlan& state = plans_[plan];
  const Layout& layout = state.layout();
  const int64_t item = element / layout.input.elements;
  const PerAxis<int64_t> coordinates = layout.blocks.BlockHolding(element);
  const Box block = layout.blocks.Block(coordinates);
  const Range groups = state.groups().Reading({item, item + 1});
  for (int64_t index = groups.begin; status_.ok() && index < groups.end; ++index) {
    const CpuGroup group = state.Group(index);
    Box bins;
    Box blocks;
    for (int axis = 0; axis < kAxes; ++axis) {
      bins[axis] = Intersect(group.windows[axis].BinsOverlapping(block[axis]), group.bins[axis]);
      blocks[axis] = {coordinates[axis], coordinates[axis] + 1};
    }
    ForEachTile(group, layout, state.kernels.lanes, {item, item + 1}, bins, [&](const Tile& tile) {
      Task task = {plan, index, tile, blocks};
      if (tile.blocks != blocks) {
        const auto [c0, c1, c2, c3] = FirstPoint(tile.bins);
        const PartialKey key = {static_cast<int64_t>(plan), index, item, c0, c1, c2, c3};
        task.partial = &partials_[key];
        if (coordinates == LastPoint(tile.blocks)) completed_.push_back(key);
      }
      return Queue(task, group);
    });
  }
}

bool TileRunner::Stopped() const {
  if (options_.executor != nullptr) options_.executor->Yield();
  return out_of_memory_.load(std::memory_order_relaxed) ||
         (options_.cancellation != nullptr && !options_.cancellation->status().ok());
}

template <class Run>
void TileRunner::ForEachIndex(int64_t count, Run task) {
  // An executor need not pass an exception from one thread to another.
  const auto guarded = [&](int64_t i) {
    if (Stopped()) return;
    const FloatEnvironment environment;
    try {
      task(i);
    } catch (const std::bad_alloc&) {
      out_of_memory_ = true;
    }
  };
  if (count > 1 && options_.executor != nullptr)
    return options_.executor->ParallelFor(count, guarded);
  for (int64_t i = 0; i < count; ++i) guarded(i);
}

void TileRunner::FillGaps(const PlanState& plan, OutputBuffers outputs) {
  if (!plan.groups.MayHaveGaps()) return;
  for (int64_t index = 0; index < plan.groups.size() && !Stopped(); ++index) {
    const ItemGroup group = plan.groups[index];
    if (!group.has_gaps) continue;
    // The group's other outputs are written over later.
    const auto fill = [&](std::span<std::byte> all, DType dtype, uint64_t bits) {
      const int64_t item_bytes = plan.layout().output.elements * SizeOf(dtype);
      const auto own =
          all.subspan(group.first_output_item * item_bytes, group.items.size() * item_bytes);
      ForEachIndex(CeilDiv(std::ssize(own), kFillBytes), [&](int64_t i) {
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

void TileRunner::RunTask(const Task& task) const {
  const CpuPlan& plan = plans_[task.plan];
  const BlockGrid& grid = plan.layout().blocks;
  std::optional<CpuGroup> made;
  const CpuGroup& group = task.group == 0 ? plan.first_group : made.emplace(plan.Group(task.group));
  const TileRef ref = {plan, task.group, group, task.tile};
  Workspace& workspace = ThisThreadsWorkspace(task.plan);

  if (Volume(task.tile.blocks) == 1) {
    workspace.writer.Begin(ref, outputs_[task.plan]);
    workspace.reducer.Reduce(
        ref, grid.Block(FirstPoint(task.blocks)), input_, [&](const ResultRows& rows) {
          workspace.writer.Write(rows, plan.kernels.store_indices, plan.kernels.lane_bytes);
        });
    workspace.writer.End();
    // The flag may also come from lanes that are ignored. If not, the tile is redone below.
    if (!SumsMayOverflow(plan.geometry) || !FloatEnvironment::Overflowed() ||
        workspace.writer.WroteOnlyFinite())
      return;
  }
  PartialResults& partial = task.partial != nullptr ? *task.partial : workspace.partial;
  ForEachPoint(task.blocks, [&](const PerAxis<int64_t>& block) {
    partial.AddBlock(ref, grid.Block(block), input_, block == FirstPoint(task.tile.blocks),
                     workspace.reducer);
    if (block == LastPoint(task.tile.blocks))
      partial.Write(ref, outputs_[task.plan], workspace.writer);
    return !Stopped();
  });
}

// Reduces a few blocks for each thread at a time, and merges them in order.
void TileRunner::RunTaskOnAllThreads(const Task& task) {
  const FloatEnvironment environment;
  const CpuPlan& plan = plans_[task.plan];
  const CpuGroup group = plan.Group(task.group);
  const TileRef ref = {plan, task.group, group, task.tile};
  const int64_t each =
      std::clamp(kWaveResults / (ref.rows() * ref.row_results()), kTasksPerThread, kMostWaveBlocks);
  const auto width = static_cast<size_t>(each * options_.executor->concurrency());
  std::vector<Box> wave;
  // The first holds the total, into which the very first block goes directly.
  std::vector<PartialResults> partials(std::min<size_t>(width, Volume(task.blocks)) + 1);
  size_t first_free = 0;
  ForEachPoint(task.blocks, [&](const PerAxis<int64_t>& block) {
    wave.push_back(plan.layout().blocks.Block(block));
    const bool last = block == LastPoint(task.blocks);
    if (wave.size() < width && !last) return true;
    ForEachIndex(std::ssize(wave), [&](int64_t i) {
      partials[first_free + i].AddBlock(ref, wave[i], input_, /*first=*/true,
                                        ThisThreadsWorkspace(task.plan).reducer);
    });
    if (Stopped()) return false;
    for (size_t i = 1; i < first_free + wave.size(); ++i)
      partials[0].Add(ref, wave[i - first_free], input_, partials[i]);
    first_free = 1;
    wave.clear();
    if (last) partials[0].Write(ref, outputs_[task.plan], ThisThreadsWorkspace(task.plan).writer);
    return true;
  });
}

absl::Status TileRunner::Flush() {
  for (size_t i = 0; !has_flushed_ && i < plans_.size(); ++i)
    FillGaps(plans_[i].geometry, outputs_[i]);
  has_flushed_ = true;
  if (!std::ranges::is_sorted(tasks_, {}, &Task::first_element)) {
    std::ranges::sort(tasks_, {}, &Task::first_element);
  }
  const int threads = options_.executor != nullptr ? options_.executor->concurrency() : 1;
  if (threads > 1) {
    // A tile of many blocks is a large share of the work if there are few such tiles.
    const auto is_long = [](const Task& task) { return Volume(task.blocks) > 2; };
    if (std::ranges::count_if(tasks_, is_long) < kTasksPerThread * threads) {
      for (const Task& task : tasks_) {
        if (is_long(task)) RunTaskOnAllThreads(task);
      }
      std::erase_if(tasks_, is_long);
    }
  }
  ForEachIndex(std::ssize(tasks_), [&](int64_t i) { RunTask(tasks_[i]); });
  tasks_.clear();
  for (const PartialKey& key : completed_) partials_.erase(key);
  completed_.clear();
  if (options_.cancellation != nullptr) status_.Update(options_.cancellation->status());
  if (out_of_memory_) status_.Update(kOutOfMemory);
  return status_;
}

}  // namespace adaptpool::internal
