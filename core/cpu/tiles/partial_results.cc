#include "core/cpu/tiles/partial_results.h"

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/system/float_environment.h"

namespace adaptpool::internal {

void PartialResults::AddBlock(const TileRef& ref, const Box& block, const InputView& input,
                              bool first, TileReducer& reducer) {
  const Kernels& kernels = ref.plan.kernels;
  const bool indexed = kernels.indexed();
  const int64_t index_bytes = indexed ? int64_t{sizeof(int64_t)} : kernels.lane_bytes;
  const int64_t row_results = ref.row_results();
  if (first) {
    const int64_t results = ref.rows() * row_results;
    overflowed_.Clear();
    values_.Reserve(results * kernels.lane_bytes);
    std::memset(indices_.Reserve(results * index_bytes), 0, results * index_bytes);
  }
  reducer.Reduce(ref, block, input, [&](const ResultRows& rows) {
    thread_local Scratch<> widened;
    const int64_t offset = rows.rows.begin * row_results;
    const int64_t count = rows.rows.size() * row_results;
    const Partials total = {values_.data() + offset * kernels.lane_bytes,
                            indices_.data() + offset * index_bytes};
    std::byte* indices = nullptr;
    if (indexed) {
      indices = first ? total.indices : widened.Reserve(count * index_bytes);
      kernels.widen_indices(rows.indices, count, rows.index_base, {indices});
    }
    if (first) {
      std::memcpy(total.values, rows.values, count * kernels.lane_bytes);
    } else {
      kernels.merge(rows.values, indices, count, total);
    }
  });
  RedoOverflows(ref, block, input, FloatEnvironment::Overflowed());
}

void PartialResults::Add(const TileRef& ref, const Box& block, const InputView& input,
                         const PartialResults& next) {
  ref.plan.kernels.merge(next.values_.data(), next.indices_.data(), ref.rows() * ref.row_results(),
                         {values_.data(), indices_.data()});
  RedoOverflows(ref, block, input, FloatEnvironment::Overflowed() || !next.overflowed_.empty());
}

void PartialResults::RedoOverflows(const TileRef& ref, const Box& block, const InputView& input,
                                   bool overflowed) {
  if (!SumsMayOverflow(ref.plan.geometry)) return;
  overflowed_.AddBlock(ref, block, input, {values_.data(), indices_.data()}, overflowed);
}

void PartialResults::Write(const TileRef& ref, OutputBuffers outputs, TileWriter& writer) const {
  writer.Begin(ref, outputs);
  writer.Write({{0, ref.rows()}, values_.data(), indices_.data()},
               ref.plan.kernels.store_wide_indices, sizeof(int64_t));
  overflowed_.ForEachMean(ref, values_.data(),
                          [&](int64_t result, double mean) { writer.Replace(result, mean); });
  writer.End();
}

}  // namespace adaptpool::internal
