#include "core/cpu/passes/partial_results.h"

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/system/float_environment.h"

namespace adaptpool::internal {

void PartialResults::AddBlock(const TileRef& ref, const Box& block, const InputView& input,
                              bool first, TileReducer& reducer) {
  const Kernels& kernels = ref.plan.kernels;
  const int64_t lane_bytes = kernels.lane_bytes;
  const int64_t index_bytes = kernels.indexed() ? int64_t{sizeof(int64_t)} : lane_bytes;
  const int64_t row_results = ref.row_results();
  const int tallies = ref.plan.geometry.tallies();
  if (first) {
    const int64_t results = ref.rows() * row_results;
    overflowed_.Clear();
    values_.Reserve(results * lane_bytes);
    std::memset(indices_.Reserve(results * index_bytes), 0, results * index_bytes);
    for (int i = 0; i < tallies; ++i) {
      tallies_[i].Reserve(results * lane_bytes);
      std::memset(tally_errors_[i].Reserve(results * lane_bytes), 0, results * lane_bytes);
    }
  }
  reducer.Reduce(ref, block, input, [&](ResultRows rows) {
    Scratch<>& widened = ThreadScratch::Get().wide_indices;
    const int64_t offset = rows.rows.begin * row_results;
    const int64_t count = rows.rows.size() * row_results;
    if (kernels.indexed()) {
      std::byte* const wide =
          first ? indices_.data() + offset * index_bytes : widened.Reserve(count * index_bytes);
      kernels.widen_indices(rows.indices, count, rows.index_base, {wide});
      rows.indices = wide;
    }
    if (!first) return Merge(ref.plan, offset, count, rows);
    std::memcpy(values_.data() + offset * lane_bytes, rows.values, count * lane_bytes);
    for (int i = 0; i < tallies; ++i)
      std::memcpy(tallies_[i].data() + offset * lane_bytes, rows.tally(i), count * lane_bytes);
  });
  RedoOverflows(ref, block, input, FloatEnvironment::Overflowed());
}

void PartialResults::Add(const TileRef& ref, const Box& block, const InputView& input,
                         const PartialResults& next) {
  Merge(ref.plan, 0, ref.rows() * ref.row_results(), next.AllRows(ref));
  RedoOverflows(ref, block, input, FloatEnvironment::Overflowed() || !next.overflowed_.empty());
}

void PartialResults::Merge(const CpuPlan& plan, int64_t offset, int64_t count,
                           const ResultRows& next) {
  const Kernels& kernels = plan.kernels;
  const int64_t at = offset * kernels.lane_bytes;
  const Partials total = {
      values_.data() + at,
      indices_.data() + (kernels.indexed() ? offset * int64_t{sizeof(int64_t)} : at)};
  kernels.merge(next.values, next.indices, count, total);
  if (!plan.geometry.counts_cells) return;
  // A result with no cell yet must give way even to an equal value.
  for (int64_t i = 0; kernels.indexed() && i < count; ++i) {
    if (ResultRows{.counts = tallies_[0].data() + at}.CountOf(i, kernels.lane_bytes) > 0) continue;
    std::memcpy(total.indices + i * sizeof(int64_t), next.indices + i * sizeof(int64_t),
                sizeof(int64_t));
  }
  for (int i = 0; i < plan.geometry.tallies(); ++i) {
    plan.count_kernels.merge(next.tally(i), nullptr, count,
                             {tallies_[i].data() + at, tally_errors_[i].data() + at});
  }
}

ResultRows PartialResults::AllRows(const TileRef& ref) const {
  return {.rows = {0, ref.rows()},
          .values = values_.data(),
          .indices = indices_.data(),
          .counts = ref.plan.geometry.counts_cells ? tallies_[0].data() : nullptr,
          .extra_sums = ref.plan.geometry.has_extra_sums ? tallies_[1].data() : nullptr,
          .count_errors = tally_errors_[0].data()};
}

void PartialResults::RedoOverflows(const TileRef& ref, const Box& block, const InputView& input,
                                   bool overflowed) {
  if (!SumsMayOverflow(ref.plan.geometry)) return;
  overflowed_.AddBlock(ref, block, input, {values_.data(), indices_.data()}, overflowed);
}

void PartialResults::Write(const TileRef& ref, OutputBuffers outputs, TileWriter& writer) const {
  writer.Begin(ref, outputs);
  writer.Write(AllRows(ref), ref.plan.kernels.store_wide_indices, sizeof(int64_t));
  overflowed_.ForEachOutput(ref, AllRows(ref),
                            [&](int64_t result, double value) { writer.Replace(result, value); });
  writer.End();
}

}  // namespace adaptpool::internal
