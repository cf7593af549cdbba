#include "core/cpu/passes/tile_reducer.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include "core/cpu/passes/second_pass.h"
#include "core/cpu/passes/selector.h"

namespace adaptpool::internal {

namespace {

// The counts go through the same second pass as the values, as a sum.
int64_t ReduceAndCount(const SecondPass& second, Range rows, Partials results, Partials counts) {
  if (second.choice.kernel == SecondKernel::kNone) {
    second.first.ToCountedResults(rows, results, counts.values);
    return second.result_bytes;
  }
  const std::array<SourceRows, 2> made = second.first.ToCountedScratch(rows);
  const auto reduce = [&](const Kernels& kernels, const SourceRows& from, Partials out) {
    const SecondPass pass = {second.ref,   second.tables,       kernels, second.choice,
                             second.first, second.result_bytes, &from,   rows.begin};
    return pass.Reduce(rows, out);
  };
  reduce(second.ref.plan.count_kernels, made[1], counts);
  return reduce(second.kernels, made[0], results);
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

void TileReducer::Reduce(const TileRef& ref, const Box& block, const InputView& input, Sink sink) {
  if (ref.group.passes == Passes::kSliding) return slider_.Reduce(ref, block, input, sink);
  const int64_t done = ReduceFrom(0, ref, Prepare(ref, block), input, sink);
  if (done < ref.rows()) ReduceFrom(done, ref, ref.plan.kernels, input, sink);
}

std::string TileReducer::Describe(const TileRef& ref, const Box& block) {
  if (ref.group.passes == Passes::kSliding) return "sliding";
  if (ref.group.passes == Passes::kSelecting) return Selector::Describe(ref.group);
  constexpr const char* kSecondKernels[] = {
      "", "reduce_rows", "wide_windows", "narrow_permute", "narrow_gather", "narrow_transposed"};
  const Kernels& kernels = Prepare(ref, block);
  const KernelChoice choice = KernelChoice::For(ref, kernels, tables_);
  std::string text = ref.plan.counts_cells ? "reduce_kept_rows" : "reduce_rows";
  if (choice.kernel != SecondKernel::kNone) {
    text = tables_.single_term() ? "" : text + ", then ";
    text += kSecondKernels[static_cast<int>(choice.kernel)];
  }
  if (&kernels != &ref.plan.kernels) text += ", on ranked lanes";
  if (choice.compacts) text += ", on compact lanes";
  return text;
}

int64_t TileReducer::ReduceFrom(int64_t first_row, const TileRef& ref, const Kernels& kernels,
                                const InputView& input, Sink sink) {
  const int64_t all_rows = ref.rows();
  if (choice_kernels_ != &kernels || choice_rows_ != all_rows) {
    choice_ = KernelChoice::For(ref, kernels, tables_);
    choice_kernels_ = &kernels;
    choice_rows_ = all_rows;
  }
  ThreadScratch& scratch = ThreadScratch::Get();
  FirstPass first(ref, tables_, kernels, input, scratch);
  const SecondPass second = {ref, tables_, kernels, choice_, first};
  const bool ranked = &kernels == ref.plan.kernels.ranked;
  const bool counts_cells = ref.plan.counts_cells;
  const int64_t batch_bytes = choice_.batch_rows * ScratchPitch(second.result_bytes);
  const Partials results = scratch.results.Reserve(batch_bytes);
  const Partials counts = {counts_cells ? scratch.counts.Reserve(batch_bytes) : nullptr,
                           results.indices};
  for (Range rows = {first_row, first_row}; rows.end < all_rows;) {
    rows = {rows.end, std::min(rows.end + choice_.batch_rows, all_rows)};
    const int64_t pitch =
        counts_cells ? ReduceAndCount(second, rows, results, counts) : second.Reduce(rows, results);
    const int64_t packed_rows = pitch == second.result_bytes ? rows.size() : 1;
    for (int64_t row = rows.begin; row < rows.end; row += packed_rows) {
      const int64_t offset = (row - rows.begin) * pitch;
      const Partials packed = results + offset;
      if (ranked && !ref.plan.kernels.split(packed, packed_rows * ref.row_results())) return row;
      sink({{row, row + packed_rows},
            packed.values,
            packed.indices,
            tables_.first_position(),
            counts_cells ? counts.values + offset : nullptr});
    }
  }
  return all_rows;
}

}  // namespace adaptpool::internal
