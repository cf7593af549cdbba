#include "core/cpu/passes/envelope.h"

#include <cstddef>
#include <cstdint>

namespace adaptpool::internal {

void Envelope::Reduce(const CpuPlan& plan, const Kernels& kernels, const SpanArgs& args) {
  const int64_t size = plan.layout().element_bytes;
  const auto [starts, ends, windows] = args.windows;
  if (ends[windows / 2] - starts[windows / 2] < kLeastEnvelope) return kernels.wide_of_input(args);
  int32_t bounds[2];
  SpanArgs part = args;
  part.windows = {bounds, bounds + 1, 1};
  part.rows = 1;
  for (int64_t row = 0; row < args.rows; ++row, part.source.values += args.row_bytes) {
    for (int64_t i = 0; i < windows; ++i, part.out = part.out + kernels.lane_bytes) {
      const std::byte* const cells = part.source.values + starts[i] * size;
      const int64_t count = ends[i] - starts[i];
      Range own = {0, count};
      if (count >= kLeastEnvelope) {
        if (next_ == found_.size()) found_.emplace_back();
        Found& found = found_[next_++];
        if (found.cells != cells || found.count != count)
          found = {cells, count, plan.find_extremes(cells, count, plan.geometry.input.dtype)};
        own =
            plan.geometry.reduction == Reduction::kMax ? found.extremes.most : found.extremes.least;
      }
      bounds[0] = static_cast<int32_t>(starts[i] + own.begin);
      bounds[1] = static_cast<int32_t>(starts[i] + own.end);
      kernels.wide_of_input(part);
    }
  }
}

}  // namespace adaptpool::internal
