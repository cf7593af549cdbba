#include "core/cpu/passes/kept_rows.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/cpu/tiles/scratch.h"

namespace adaptpool::internal {
namespace {

// The weights of `count` elements from `first` on. They are copied to `room` unless they lie in
// order, with slack behind them.
const std::byte* WeightsOfRow(const CellWeights& weights, int64_t first, int64_t count,
                              std::byte* room) {
  const int64_t size = SizeOf(weights.dtype);
  if (weights.reader.is_dense() &&
      (first + count) * size + kMaxVectorBytes <= std::ssize(weights.bytes))
    return weights.bytes.data() + first * size;
  weights.reader.Read(weights.bytes, first * size, {room, room + count * size});
  return room;
}

void ReduceWeighedRows(const TileRef& ref, const RowArgs& args, int64_t first, const double* shares,
                       KeptArgs kept) {
  const Summing& summing = ref.plan.geometry.summing;
  const std::optional<CellWeights>& weights = summing.weights;
  const Shape& item = ref.plan.layout().input;
  // Leaving out a whole term changes the order of additions, so this must not depend on the tile.
  kept.weighs_cells =
      weights &&
      weights->run % Product(std::span(item.length).subspan(ref.group.first_trailing)) != 0;
  kept.float32_weights = weights && weights->dtype == DType::kFloat32;
  const int64_t row_bytes = kept.weighs_cells ? args.columns * SizeOf(weights->dtype) : 0;
  std::byte* const room = ThreadScratch::Get().weights.Reserve(
      std::min(args.windows.widest, kKeptSweepTerms) * row_bytes);
  const auto weigh = [&](const int32_t* term, int64_t place) -> TermWeights {
    const double factor =
        summing.scale * (shares != nullptr ? shares[term - args.windows.positions] : 1);
    const int64_t element = first + *term * item.length[kChannels];
    if (!weights) return {factor};
    if (!kept.weighs_cells) return {factor * weights->At(element)};
    return {factor, WeightsOfRow(*weights, element, args.columns, room + place * row_bytes)};
  };
  const absl::FunctionRef<TermWeights(const int32_t*, int64_t)> function = weigh;
  kept.weigh = &function;
  ref.plan.summing.reduce_weighed_rows(args, kept);
}

}  // namespace

void ReduceKeptRows(const TileRef& ref, const RowArgs& args, int64_t item, int64_t element,
                    const double* shares, Tallies tallies) {
  const PlanState& plan = ref.plan.geometry;
  const int64_t channels = plan.layout().input.length[kChannels];
  const InputTail mask_tail(ref.mask);
  KeptArgs kept = {.ignored = plan.filter.ignored,
                   .mask_tail = &mask_tail,
                   .masks_terms = plan.filter.spans_channels,
                   .mask_position_bytes = channels,
                   .counts = tallies.counts};
  if (plan.filter.has_mask())
    kept.mask = ref.mask.data() + plan.filter.MaskOffset(item, element, channels);
  const int64_t first = item * plan.layout().input.elements + element;
  if (Weighs(plan)) {
    kept.weight_sums = tallies.extra_sums;
    return ReduceWeighedRows(ref, args, first, shares, kept);
  }
  ref.plan.kernels.reduce_kept_rows(args, kept);
  if (!plan.has_extra_sums) return;
  RowArgs as_floats = args;
  as_floats.out = tallies.extra_sums;
  kept.counts = nullptr;
  ReduceWeighedRows(ref, as_floats, first, nullptr, kept);
}

}  // namespace adaptpool::internal
