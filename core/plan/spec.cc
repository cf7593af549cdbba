#include "adaptpool/spec.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {
namespace {

double ElementAt(const TensorView& tensor, int64_t index) {
  return LoadAsDouble(tensor.info.dtype, tensor.data.data() + index * SizeOf(tensor.info.dtype));
}

absl::StatusOr<int64_t> ToWhole(double value, const char* field, int64_t row, const char* what) {
  int64_t whole = 0;
  if (StoreFromDouble(DType::kInt64, value, reinterpret_cast<std::byte*>(&whole))) return whole;
  return absl::InvalidArgumentError(absl::StrCat(field, "[", row, "] ", what, " ", value,
                                                 "; expected a whole number below 2^63"));
}

// An error reads "field[row] what value". Offsets are read for each batch, so int64 is inline.
inline absl::StatusOr<int64_t> WholeAt(const TensorView& tensor, int64_t index, const char* field,
                                       int64_t row, const char* what) {
  if (tensor.info.dtype != DType::kInt64)
    return ToWhole(ElementAt(tensor, index), field, row, what);
  int64_t whole = 0;
  std::memcpy(&whole, tensor.data.data() + index * sizeof(whole), sizeof(whole));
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
    ADAPTPOOL_ASSIGN_OR_RETURN(lengths.emplace_back(), WholeAt(tensor, i, "lengths", i, "is"));
  }
  return lengths;
}

absl::StatusOr<std::vector<Window>> SpansFromTensor(const TensorView& tensor) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(tensor.info, tensor.data.size(), "spans"));
  const std::vector<int64_t>& shape = tensor.info.shape;
  if (shape.size() != 2 || shape[1] != 2) {
    return absl::InvalidArgumentError(absl::StrCat("spans has the shape ", FormatShape(shape),
                                                   "; expected [K,2], with rows of (start, end)"));
  }
  std::vector<Window> spans(shape[0]);
  for (int64_t i = 0; i < shape[0]; ++i) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spans[i].start, WholeAt(tensor, 2 * i, "spans", i, "starts at"));
    ADAPTPOOL_ASSIGN_OR_RETURN(spans[i].end, WholeAt(tensor, 2 * i + 1, "spans", i, "ends at"));
  }
  return spans;
}

absl::StatusOr<std::vector<Window>> SpansFromOffsets(const TensorView& tensor) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(tensor.info, tensor.data.size(), "offsets"));
  const std::vector<int64_t>& shape = tensor.info.shape;
  if (shape.size() != 1 || shape[0] == 0) {
    return absl::InvalidArgumentError(absl::StrCat("offsets has the shape ", FormatShape(shape),
                                                   "; expected [K+1], the edges of K segments"));
  }
  std::vector<Window> spans;
  spans.reserve(shape[0]);
  int64_t start = 0;
  for (int64_t i = 0; i < shape[0]; ++i) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t end, WholeAt(tensor, i, "offsets", i, "is"));
    if (end < start) {
      return absl::InvalidArgumentError(absl::StrCat("offsets[", i, "] is ", end,
                                                     "; it must be at least ", start,
                                                     i == 0 ? "" : ", the offset before it"));
    }
    if (i > 0) spans.push_back({start, end});
    start = end;
  }
  return spans;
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
    ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t batch,
                               WholeAt(tensor, i * kColumns, "regions", i, "has batch index"));
    regions.push_back({batch, column(1), column(2), column(3), column(4)});
  }
  return regions;
}

}  // namespace adaptpool
