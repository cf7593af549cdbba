#include "core/carry.h"

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace adaptpool::internal {

void Carry::AddBlock(const TileRef& ref, const Box& block, const InputView& input, bool first,
                     TileReducer& reducer) {
  const Kernels& kernels = ref.plan.kernels;
  const bool indexed = ref.plan.indices.has_value();
  const int64_t index_bytes = indexed ? int64_t{sizeof(int64_t)} : kernels.lane_bytes;
  const int64_t row_results = ref.row_results();
  if (first) {
    const int64_t results = ref.rows() * row_results;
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
      kernels.widen_indices(rows.indices, count, rows.index_base, indices);
    }
    if (first) {
      std::memcpy(total.values, rows.values, count * kernels.lane_bytes);
    } else {
      kernels.merge(rows.values, indices, count, total);
    }
  });
}

void Carry::Add(const TileRef& ref, const Carry& next) {
  ref.plan.kernels.merge(next.values_.data(), next.indices_.data(), ref.rows() * ref.row_results(),
                         {values_.data(), indices_.data()});
}

}  // namespace adaptpool::internal
