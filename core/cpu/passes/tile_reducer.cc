#include "core/cpu/passes/tile_reducer.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "core/cpu/passes/second_pass.h"
#include "core/cpu/passes/selector.h"

namespace adaptpool::internal {

namespace {

// A second pass of rows that are made already. With `edges` it changes them.
int64_t ReduceMadeRows(const SecondPass& second, const Kernels& kernels, const SourceRows& from,
                       const Edges& edges, Range rows, Partials out) {
  const SummingKernels& summing = second.ref.plan.summing;
  const int64_t shared_rows = edges.results > 0 ? rows.size() : 0;
  const int64_t sums_bytes = second.result_bytes;
  std::byte* const sums = edges.inside == nullptr
                              ? out.values
                              : second.first.memory().edge_sums.Reserve(shared_rows * sums_bytes);
  for (int64_t row = 0; row < shared_rows; ++row) {
    summing.take_edges(edges, const_cast<std::byte*>(from.source.values) + row * from.row_bytes,
                       sums + row * sums_bytes);
  }
  if (shared_rows > 0 && edges.inside == nullptr) return sums_bytes;
  const SecondPass pass = {second.ref,   second.tables,       kernels, second.choice,
                           second.first, second.result_bytes, &from,   rows.begin};
  const int64_t pitch = pass.Reduce(rows, out);
  for (int64_t row = 0; row < shared_rows; ++row)
    summing.add_edges(edges, sums + row * sums_bytes, out.values + row * pitch);
  return pitch;
}

// Counts and extra sums go through the same second pass as the values, as sums.
int64_t ReduceAndTally(const SecondPass& second, Range rows, Partials results, Tallies tallies) {
  if (second.choice.kernel == SecondKernel::kNone) {
    second.first.ToKeptResults(rows, results, tallies);
    return second.result_bytes;
  }
  const auto [values, counts, extra_sums] = second.first.ToKeptScratch(rows);
  const Kernels& sums = second.ref.plan.count_kernels;
  const Edges& edges = second.tables.shares().edges();
  if (tallies.counts != nullptr)
    ReduceMadeRows(second, sums, counts, {}, rows, {tallies.counts, results.indices});
  if (tallies.extra_sums.values != nullptr)
    ReduceMadeRows(second, sums, extra_sums, edges, rows, tallies.extra_sums);
  return ReduceMadeRows(second, second.kernels, values, edges, rows, results);
}

}  // namespace

const Kernels& TileReducer::Prepare(const TileRef& ref, const Box& block) {
  if (!tables_.AreFor(ref, block)) {
    choice_kernels_ = nullptr;
    tables_.Build(ref, block);
  }
  const bool ranks =
      ref.group.ranks && tables_.leading().last_position() + tables_.row_positions() <= kRanks;
  return ranks ? *ref.plan.kernels.ranked : ref.plan.kernels;
}

void TileReducer::Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink,
                         std::byte* outputs) {
  if (ref.group.passes == Passes::kSliding) return slider_.Reduce(ref, block, input, sink);
  const int64_t done = ReduceFrom(0, ref, Prepare(ref, block), input, sink, outputs);
  if (done < ref.rows()) ReduceFrom(done, ref, ref.plan.kernels, input, sink, nullptr);
}

std::string TileReducer::Describe(const TileRef& ref, const Box& block) {
  if (ref.group.passes == Passes::kSliding) return "sliding";
  if (ref.group.passes == Passes::kSelecting) return Selector::Describe(ref.group);
  constexpr const char* kSecondKernels[] = {"",
                                            "halving",
                                            "reduce_rows",
                                            "wide_windows",
                                            "narrow_permute",
                                            "narrow_gather",
                                            "narrow_transposed"};
  const Kernels& kernels = Prepare(ref, block);
  const KernelChoice choice = KernelChoice::For(ref, kernels, tables_);
  std::string text = Weighs(ref.plan.geometry) ? "reduce_weighed_rows"
                     : ref.plan.keeps_rows     ? "reduce_kept_rows"
                                               : "reduce_rows";
  if (choice.kernel != SecondKernel::kNone) {
    text = tables_.single_term() || choice.kernel == SecondKernel::kHalving ? "" : text + ", then ";
    text += kSecondKernels[static_cast<int>(choice.kernel)];
  }
  if (&kernels != &ref.plan.kernels) text += ", on ranked lanes";
  if (choice.compacts) text += ", on compact lanes";
  return text;
}

int64_t TileReducer::ReduceFrom(int64_t first_row, const TileRef& ref, const Kernels& kernels,
                                const InputView& input, Sink sink, std::byte* outputs) {
  const int64_t all_rows = ref.rows();
  if (choice_kernels_ != &kernels || choice_rows_ != all_rows) {
    choice_ = KernelChoice::For(ref, kernels, tables_);
    choice_kernels_ = &kernels;
    choice_rows_ = all_rows;
  }
  ThreadScratch& scratch = ThreadScratch::Get();
  FirstPass first(ref, tables_, kernels, input, scratch);
  if (outputs != nullptr &&
      (choice_.kernel == SecondKernel::kNone
           ? first.TryToOutputs(outputs)
           : choice_.kernel == SecondKernel::kHalving && first.TryToHalvedOutputs(outputs))) {
    return all_rows;
  }
  const SecondPass second = {ref, tables_, kernels, choice_, first};
  const bool ranked = &kernels == ref.plan.kernels.ranked;
  const int64_t batch_bytes = choice_.batch_rows * ScratchPitch(second.result_bytes);
  const Partials results = scratch.results.Reserve(batch_bytes);
  Tallies tallies;
  if (ref.plan.geometry.counts_cells) tallies.counts = scratch.counts.Reserve(batch_bytes);
  if (ref.plan.geometry.has_extra_sums)
    tallies.extra_sums = scratch.extra_sums.Reserve(batch_bytes);
  for (Range rows = {first_row, first_row}; rows.end < all_rows;) {
    rows = {rows.end, std::min(rows.end + choice_.batch_rows, all_rows)};
    const bool keeps_rows = ref.plan.keeps_rows && choice_.kernel != SecondKernel::kHalving;
    const int64_t pitch =
        keeps_rows ? ReduceAndTally(second, rows, results, tallies) : second.Reduce(rows, results);
    const int64_t packed_rows = pitch == second.result_bytes ? rows.size() : 1;
    for (int64_t row = rows.begin; row < rows.end; row += packed_rows) {
      const int64_t offset = (row - rows.begin) * pitch;
      const Partials packed = results + offset;
      if (ranked && !ref.plan.kernels.split(packed, packed_rows * ref.row_results())) return row;
      sink({{row, row + packed_rows},
            packed.values,
            packed.indices,
            tables_.first_position(),
            (tallies + offset).counts,
            (tallies + offset).extra_sums.values});
    }
  }
  return all_rows;
}

}  // namespace adaptpool::internal
