#include "core/cpu/passes/first_pass.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/base/arithmetic.h"

namespace adaptpool::internal {
namespace {

// Covers the latency of memory. Half or twice as far was within 3% over both workload lists.
constexpr int64_t kPrefetchBytes = 8192;
// What is prefetched further ahead than this may leave the L2 cache before its turn.
constexpr int64_t kMostSideBySideBytes = 256 << 10;

const InputTail kNoTail;

}  // namespace

FirstPass::FirstPass(const TileRef& ref, const TileTables& tables, const Kernels& kernels,
                     const InputView& input, ThreadScratch& memory)
    : ref_(ref),
      tables_(tables),
      kernels_(kernels),
      memory_(memory),
      scratch_columns_(tables.columns()),
      scratch_row_bytes_(
          ScratchPitch(kernels.WholeVectors(tables.columns()) * kernels.lane_bytes)) {
  const Layout& layout = ref.plan.layout();
  const int64_t item_bytes = layout.input.elements * layout.element_bytes;
  const int64_t position_bytes = layout.input.length[kChannels] * layout.element_bytes;
  const uint64_t flip = ref.plan.kernels.flip;
  input_ = {.values = input.At(ref.tile.items.begin * item_bytes +
                               tables.first_position() * position_bytes +
                               ref.tile.bins[kChannels].begin * layout.element_bytes),
            .flip = &kernels == ref.plan.kernels.ranked ? RankedFlip(flip) : flip,
            .tail = &input.tail,
            // Regions take turns on planes that are in cache.
            .prefetch_distance = ref.plan.groups().has_regions() ? 0 : kPrefetchBytes};
  args_ = {.source = input_,
           .windows = tables.leading().terms(),
           .position_bytes = position_bytes,
           .item_bytes = item_bytes,
           .sweep_terms = tables.sweep_terms()};
  if (!tables.sweeps_once() || ref.group.passes == Passes::kRowsTwice) {
    const int64_t bytes =
        tables.sweeps_once() ? tables.channels() * kernels.lane_bytes : scratch_row_bytes_;
    args_.spare = {memory.spare[0].Reserve(bytes), memory.spare[1].Reserve(bytes)};
  }
  // Rows of scratch are filled to a whole vector if the input allows, since a last vector that
  // stepped back would be stored across two cache lines.
  const int64_t last_row =
      (ref.tile.items.size() - 1) * item_bytes + tables.leading().last_position() * position_bytes;
  if (input.tail.IsClear(input_.values, last_row + tables.columns() * layout.element_bytes)) {
    scratch_columns_ = kernels.WholeVectors(tables.columns());
  }
}

const RowArgs& FirstPass::ArgsFor(Range rows, int64_t columns, Partials out,
                                  int64_t out_row_bytes) {
  const int64_t windows = args_.windows.count;
  const int64_t item = windows == 1 ? rows.begin : rows.begin / windows;
  args_.source.values = input_.values + item * args_.item_bytes;
  args_.first_window = rows.begin - item * windows;
  args_.rows = rows.size();
  args_.columns = columns;
  args_.out = out;
  args_.out_row_bytes = out_row_bytes;
  return args_;
}

Source FirstPass::ScratchSource(Range rows, Partials scratch) const {
  const auto [positions, bounds, windows, widest] = args_.windows;
  const int32_t last_term = std::max(bounds[rows.end % windows + 1] - 1, 0);
  const int64_t next =
      rows.end / windows * args_.item_bytes + positions[last_term] * args_.position_bytes;
  const uintptr_t target = reinterpret_cast<uintptr_t>(input_.values) + next + kPrefetchBytes;
  const auto distance = static_cast<int64_t>(target - reinterpret_cast<uintptr_t>(scratch.values));
  const bool has_indices = kernels_.indexed() && !tables_.single_term();
  return {.values = scratch.values,
          .indices = has_indices ? scratch.indices : nullptr,
          .tail = &kNoTail,
          .prefetch_distance = input_.prefetch_distance == 0 ? 0 : distance};
}

void FirstPass::ToResults(Range rows, Partials out) {
  kernels_.reduce_rows(
      ArgsFor(rows, tables_.columns(), out, tables_.columns() * kernels_.lane_bytes));
}

bool FirstPass::TryToOutputs(std::byte* outputs) {
  const PlanState& plan = ref_.plan.geometry;
  const bool averages = plan.reduction == Reduction::kAvg;
  if (!kernels_.native || kernels_.indexed() || kernels_.flip != 0 || ref_.plan.keeps_rows ||
      plan.output.dtype != plan.input.dtype || plan.reduction == Reduction::kSum ||
      !tables_.sweeps_once() || tables_.columns() < kernels_.lanes ||
      (averages && std::ranges::any_of(ref_.group.windows, &Windows::counts_padding))) {
    return false;
  }
  args_.divides = averages;
  ToResults({0, ref_.rows()}, {outputs, outputs});
  return true;
}

bool FirstPass::TryToHalvedOutputs(std::byte* outputs) {
  const PlanState& plan = ref_.plan.geometry;
  const int64_t width = tables_.axis(kLastPooled).spans().ends[0];
  const int64_t terms = args_.windows.widest;
  if (plan.output.dtype != plan.input.dtype || tables_.row_positions() % width != 0 ||
      !std::has_single_bit<uint64_t>(terms) || terms * width > 1 << 13 ||
      tables_.leading().size() != terms * args_.windows.count ||
      std::ranges::any_of(ref_.group.windows, &Windows::counts_padding)) {
    return false;
  }
  ToHalvedResults({0, ref_.rows()}, {outputs, outputs}, plan.layout().element_bytes);
  return true;
}

void FirstPass::ToHalvedResults(Range rows, Partials out, int64_t lane_bytes) {
  RowArgs args = ArgsFor(rows, tables_.columns(), out, ref_.row_results() * lane_bytes);
  // Each term prefetches its like in a later window.
  const Layout& layout = ref_.plan.layout();
  const int64_t step =
      ref_.group.windows[1].advance() * layout.input.stride[1] * layout.element_bytes;
  if (args.windows.widest > 1) args.source.prefetch_distance = RoundUp(kPrefetchBytes, step);
  ref_.plan.halve_rows(args, tables_.axis(kLastPooled).spans().ends[0], lane_bytes);
}

SourceRows FirstPass::ToScratch(Range rows, int64_t capacity, int64_t reach) {
  const Partials scratch = memory_.rows.Reserve(capacity * scratch_row_bytes_ + reach);
  kernels_.reduce_rows(ArgsFor(rows, scratch_columns_, scratch, scratch_row_bytes_));
  return {ScratchSource(rows, scratch), scratch_row_bytes_};
}

SourceRows FirstPass::ToCompactScratch(Range rows, int64_t capacity) {
  const int64_t pitch =
      ScratchPitch(RoundUp(tables_.columns() * kernels_.compact_bytes, kMaxVectorBytes));
  const Partials scratch = memory_.rows.Reserve(capacity * pitch);
  kernels_.reduce_rows_to_compact(ArgsFor(rows, tables_.columns(), scratch, pitch));
  return {ScratchSource(rows, scratch), pitch};
}

void FirstPass::ReduceKept(Range rows, Partials out, Tallies tallies, int64_t row_bytes) {
  const int64_t element = tables_.first_position() * ref_.plan.layout().input.length[kChannels] +
                          ref_.tile.bins[kChannels].begin;
  const int64_t windows = args_.windows.count;
  for (int64_t row = rows.begin, item = row / windows; row < rows.end; row = ++item * windows) {
    const int64_t offset = (row - rows.begin) * row_bytes;
    const Range own = {row, std::min((item + 1) * windows, rows.end)};
    ReduceKeptRows(ref_, ArgsFor(own, tables_.columns(), out + offset, row_bytes),
                   ref_.tile.items.begin + item, element, tables_.shares().terms(),
                   tallies + offset);
  }
}

void FirstPass::ToKeptResults(Range rows, Partials out, Tallies tallies) {
  ReduceKept(rows, out, tallies, tables_.columns() * kernels_.lane_bytes);
}

std::array<SourceRows, 3> FirstPass::ToKeptScratch(Range rows) {
  // `transposed` reads whole vectors of rows, and `gather` up to a row past the last.
  const int64_t capacity = ref_.group.passes == Passes::kNarrowWindows
                               ? kernels_.WholeVectors(rows.size()) + 1
                               : rows.size();
  const int64_t bytes = capacity * scratch_row_bytes_;
  const Partials values = memory_.rows.Reserve(bytes);
  Tallies tallies;
  if (ref_.plan.geometry.counts_cells) tallies.counts = memory_.row_counts.Reserve(bytes);
  if (ref_.plan.geometry.has_extra_sums) tallies.extra_sums = memory_.row_extra_sums.Reserve(bytes);
  ReduceKept(rows, values, tallies, scratch_row_bytes_);
  return {{{ScratchSource(rows, values), scratch_row_bytes_},
           {{.values = tallies.counts, .tail = &kNoTail}, scratch_row_bytes_},
           {{.values = tallies.extra_sums.values, .tail = &kNoTail}, scratch_row_bytes_}}};
}

bool FirstPass::CanSkip(int64_t row, int64_t bytes) const {
  return tables_.single_term() &&
         input_.tail->IsClear(input_.values,
                              SaturatingAdd(SaturatingMul(row, args_.item_bytes), bytes));
}

SourceRows FirstPass::Skip(int64_t row, int64_t side_by_side) const {
  Source source = input_;
  source.values += row * args_.item_bytes;
  const int64_t bytes = SaturatingMul(side_by_side - 1, args_.item_bytes);
  if (bytes <= kMostSideBySideBytes) source.prefetch_distance += bytes;
  return {source, args_.item_bytes};
}

}  // namespace adaptpool::internal
