#include "core/cpu/passes/second_pass.h"

#include <cstdint>

#include "core/cpu/passes/envelope.h"

namespace adaptpool::internal {

int64_t SecondPass::Reduce(Range rows, Partials out) const {
  switch (choice.kernel) {
    case SecondKernel::kNone:
      first.ToResults(rows, out);
      break;
    case SecondKernel::kHalving:
      first.ToHalvedResults(rows, out, kernels.lane_bytes);
      break;
    case SecondKernel::kRows:
      ReduceRows(rows, out);
      break;
    case SecondKernel::kWide:
      ReduceWide(rows, out);
      break;
    case SecondKernel::kPermute:
      Permute(rows, out);
      break;
    case SecondKernel::kTransposed:
      if (rows.size() > choice.most_gathered_rows) {
        ReduceTransposed(rows, out);
        return ScratchPitch(result_bytes);
      }
      [[fallthrough]];
    case SecondKernel::kGather:
      Gather(rows, out);
      break;
  }
  return result_bytes;
}

SourceRows SecondPass::InScratch(Range rows, int64_t capacity, int64_t reach) const {
  if (made == nullptr) return first.ToScratch(rows, capacity, reach);
  SourceRows later = *made;
  const int64_t skipped = (rows.begin - first_row) * later.row_bytes;
  later.source.values += skipped;
  if (later.source.indices != nullptr) later.source.indices += skipped;
  return later;
}

// Each row of the first pass is taken as an item.
void SecondPass::ReduceRows(Range rows, Partials out) const {
  const WindowLists windows = tables.Trailing(ref);
  const int64_t channel_bytes = tables.channels() * kernels.lane_bytes;
  const auto [source, pitch] = InScratch(rows, rows.size());
  kernels.reduce_rows_of_lanes({.source = source,
                                .windows = windows,
                                .rows = rows.size() * windows.count,
                                .columns = tables.channels(),
                                .position_bytes = channel_bytes,
                                .item_bytes = pitch,
                                .sweep_terms = kMaxRowSum,
                                .spare = first.spare(),
                                .out = out,
                                .out_row_bytes = channel_bytes});
}

void SecondPass::ReduceWide(Range rows, Partials out) const {
  const bool in_place = tables.single_term();
  const auto [source, pitch] = in_place ? first.Skip(rows.begin, 1) : InScratch(rows, rows.size());
  const SpanArgs args = {.source = source,
                         .windows = tables.axis(kLastPooled).spans(),
                         .channels = tables.channels(),
                         .rows = rows.size(),
                         .row_bytes = pitch,
                         .out = out};
  if (in_place && ref.envelope != nullptr) return ref.envelope->Reduce(ref.plan, kernels, args);
  (in_place ? kernels.wide_of_input : kernels.wide)(args);
}

void SecondPass::Permute(Range rows, Partials out) const {
  const int64_t reach =
      (tables.columns() + choice.permute_vectors * kernels.lanes) * kernels.lane_bytes;
  const bool in_place = kernels.native && first.CanSkip(rows.end - 1, reach);
  const auto [source, pitch] =
      in_place ? first.Skip(rows.begin, rows.size()) : InScratch(rows, rows.size());
  kernels.permute({.source = source,
                   .windows = tables.WindowsOfResults(ref),
                   .vectors = choice.permute_vectors,
                   .rows = rows.size(),
                   .row_bytes = pitch,
                   .out = out});
}

void SecondPass::Gather(Range rows, Partials out) const {
  const ResultWindows& windows = tables.WindowsOfResults(ref);
  const int64_t reach =
      (tables.columns() + windows.widest * tables.channels()) * kernels.lane_bytes;
  for (int64_t row = rows.begin; row < rows.end; ++row, out = out + result_bytes) {
    const bool in_place = kernels.native && first.CanSkip(row, reach);
    const SourceRows one = in_place ? first.Skip(row, 1) : InScratch({row, row + 1}, 0, reach);
    kernels.gather({.source = one.source, .windows = windows, .out = out});
  }
}

void SecondPass::ReduceTransposed(Range rows, Partials out) const {
  const int64_t capacity = kernels.WholeVectors(rows.size());
  const auto reduce = [&](auto* kernel, const SourceRows& from) {
    TransposedArgs args = tables.Transposed(ref, first.memory());
    args.source = from.source;
    args.rows = rows.size();
    args.row_bytes = from.row_bytes;
    args.out = out;
    args.out_row_bytes = ScratchPitch(result_bytes);
    kernel(args);
  };
  if (first.CanSkip(rows.begin + capacity - 1,
                    tables.columns() * ref.plan.layout().element_bytes)) {
    reduce(kernels.transposed_of_input, first.Skip(rows.begin, kernels.lanes));
  } else if (choice.compacts) {
    reduce(kernels.transposed_of_compact, first.ToCompactScratch(rows, capacity));
  } else {
    reduce(kernels.transposed, InScratch(rows, capacity));
  }
}

}  // namespace adaptpool::internal
