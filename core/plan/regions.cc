#include "core/plan/regions.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::internal {
namespace {

constexpr double kFarthestCorner = 1 << 30;

class CornerScaler {
 public:
  CornerScaler(double scale, bool wide, int64_t number)
      : scale_(scale), wide_(wide), number_(number) {}

  absl::StatusOr<Range> Between(const char* near_name, double near, const char* far_name,
                                double far) const {
    ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t first, Scale(near_name, near));
    ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t last, Scale(far_name, far));
    return Range{first, std::max(first, last) + 1};
  }

 private:
  absl::StatusOr<int64_t> Scale(const char* name, double corner) const {
    const double scaled =
        wide_ ? corner * scale_ : static_cast<float>(corner) * static_cast<float>(scale_);
    if (std::abs(scaled) <= kFarthestCorner) return static_cast<int64_t>(std::round(scaled));
    return absl::InvalidArgumentError(
        absl::StrCat("regions[", number_, "].", name, " is ", corner, ", which spatial_scale ",
                     scale_, " makes ", scaled, "; a scaled corner must be from -2^30 to 2^30"));
  }

  double scale_;
  bool wide_;
  int64_t number_;
};

}  // namespace

absl::StatusOr<std::vector<ScaledRegion>> ScaleRegions(const Spec& spec, int64_t batch_size,
                                                       bool wide) {
  std::vector<ScaledRegion> scaled;
  if (!spec.regions) return scaled;
  scaled.reserve(spec.regions->size());
  for (const Region& region : *spec.regions) {
    const int64_t number = std::ssize(scaled);
    if (region.batch < 0 || region.batch >= batch_size) {
      return absl::InvalidArgumentError(
          absl::StrCat("regions[", number, "] has batch index ", region.batch,
                       ", but it must be at least 0 and below the batch size, ", batch_size));
    }
    const CornerScaler scaler(spec.spatial_scale, wide, number);
    ADAPTPOOL_ASSIGN_OR_RETURN(const Range columns,
                               scaler.Between("x1", region.x1, "x2", region.x2));
    ADAPTPOOL_ASSIGN_OR_RETURN(const Range rows, scaler.Between("y1", region.y1, "y2", region.y2));
    scaled.push_back({region.batch, number, rows, columns});
  }
  std::ranges::sort(scaled, {}, &ScaledRegion::batch);
  return scaled;
}

}  // namespace adaptpool::internal
