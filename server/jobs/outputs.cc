#include "server/jobs/outputs.h"

#include <cstddef>
#include <cstdint>
#include <utility>

#include "adaptpool/status_macros.h"
#include "adaptpool/tensor.h"

namespace adaptpool::server {

absl::StatusOr<std::shared_ptr<Outputs>> Outputs::Allocate(std::span<const Plan> plans,
                                                           Lease reservation) {
  // Each tensor starts on a cache line, so that two threads never write to the same one.
  const auto padded = [](int64_t bytes) { return (bytes + 63) / 64 * 64; };
  std::vector<std::pair<int64_t, int64_t>> sizes;
  sizes.reserve(plans.size());
  int64_t total = 0;
  for (const Plan& plan : plans) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t output_bytes, ByteSize(plan.output()));
    const int64_t index_bytes = plan.cost().output_bytes - output_bytes;
    sizes.emplace_back(output_bytes, index_bytes);
    total += padded(output_bytes) + padded(index_bytes);
  }

  auto outputs = std::make_shared<Outputs>();
  outputs->reservation_ = std::move(reservation);
  ADAPTPOOL_ASSIGN_OR_RETURN(outputs->memory_, Buffer::Allocate(total));
  std::span<std::byte> rest = outputs->memory_.span();
  const auto take = [&](int64_t bytes) {
    return std::exchange(rest, rest.subspan(padded(bytes))).first(bytes);
  };
  outputs->buffers_.reserve(plans.size());
  for (const auto& [output_bytes, index_bytes] : sizes) {
    outputs->buffers_.push_back({take(output_bytes), take(index_bytes)});
  }
  return outputs;
}

}  // namespace adaptpool::server
