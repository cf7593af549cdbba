#include "adaptpool/spec.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {
namespace {

double ElementAt(const TensorView& tensor, int64_t index) {
  return LoadAsDouble(tensor.info.dtype, tensor.data.data() + index * SizeOf(tensor.info.dtype));
}

std::optional<int64_t> AsInt64(double value) {
  int64_t whole = 0;
  if (!StoreFromDouble(DType::kInt64, value, reinterpret_cast<std::byte*>(&whole))) return {};
  return whole;
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> LengthsFromTensor(const TensorView& tensor) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(tensor.info, tensor.data.size(), "lengths"));
  const std::vector<int64_t>& shape = tensor.info.shape;
  // [N,1] is what a sum over a mask gives when it keeps its axis.
  if (shape.size() != 1 && (shape.size() != 2 || shape[1] != 1)) {
    return absl::InvalidArgumentError(absl::StrCat("lengths has the shape ", FormatShape(shape),
                                                   "; expected [N], one length per item"));
  }
  std::vector<int64_t> lengths;
  for (int64_t i = 0; i < shape[0]; ++i) {
    const std::optional<int64_t> length = AsInt64(ElementAt(tensor, i));
    if (!length) {
      return absl::InvalidArgumentError(absl::StrCat("lengths[", i, "] is ", ElementAt(tensor, i),
                                                     "; expected a whole number below 2^63"));
    }
    lengths.push_back(*length);
  }
  return lengths;
}

absl::StatusOr<std::vector<Region>> RegionsFromTensor(const TensorView& tensor) {
  constexpr int64_t kColumns = 5;
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(tensor.info, tensor.data.size(), "regions"));
  const std::vector<int64_t>& shape = tensor.info.shape;
  if (shape.size() != 2 || shape[1] != kColumns) {
    return absl::InvalidArgumentError(
        absl::StrCat("regions has the shape ", FormatShape(shape),
                     "; expected [K,5], with rows of (batch, x1, y1, x2, y2)"));
  }
  std::vector<Region> regions;
  regions.reserve(shape[0]);
  for (int64_t i = 0; i < shape[0]; ++i) {
    const auto column = [&](int64_t j) { return ElementAt(tensor, i * kColumns + j); };
    const std::optional<int64_t> batch = AsInt64(column(0));
    if (!batch) {
      return absl::InvalidArgumentError(absl::StrCat("regions[", i, "] has batch index ", column(0),
                                                     "; expected a whole number below 2^63"));
    }
    regions.push_back({*batch, column(1), column(2), column(3), column(4)});
  }
  return regions;
}

}  // namespace adaptpool
