#include "adaptpool/tensor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"
#include "core/base/arithmetic.h"

namespace adaptpool {

absl::StatusOr<int64_t> ByteSize(const TensorInfo& info, const char* field) {
  if (static_cast<size_t>(info.dtype) >= std::size(kAllDTypes)) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, ".dtype is ", static_cast<int>(info.dtype), ", which is not a dtype"));
  }
  if (info.shape.size() > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, ".shape has ", info.shape.size(), " axes; the most is ", kMaxRank));
  }
  // Empty axes are left out of the product, so that no stride of a valid tensor overflows either.
  int64_t bytes = SizeOf(info.dtype);
  bool empty = false;
  for (const int64_t length : info.shape) {
    if (length < 0) {
      return absl::InvalidArgumentError(absl::StrCat(field, ".shape is ", FormatShape(info.shape),
                                                     "; a length must be at least 0"));
    }
    empty |= length == 0;
    if (length > 0 && __builtin_mul_overflow(bytes, length, &bytes)) {
      return absl::InvalidArgumentError(absl::StrCat(field, ".shape is ", FormatShape(info.shape),
                                                     ", whose size in bytes overflows 64 bits"));
    }
  }
  return empty ? 0 : bytes;
}

absl::Status CheckByteSize(const TensorInfo& info, size_t bytes, const char* field) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t expected, ByteSize(info, field));
  if (std::cmp_equal(bytes, expected)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(field, ".data has ", bytes, " bytes, but ",
                                                 DTypeName(info.dtype), " ",
                                                 FormatShape(info.shape), " takes ", expected));
}

std::vector<int64_t> DenseStrides(const TensorInfo& info, std::span<const int> order) {
  std::vector<int64_t> strides(info.shape.size());
  int64_t stride = SizeOf(info.dtype);
  for (size_t i = strides.size(); i-- > 0;) {
    const size_t axis = order.empty() ? i : order[i];
    strides[axis] = stride;
    stride = internal::SaturatingMul(stride, std::max<int64_t>(info.shape[axis], 1));
  }
  return strides;
}

std::string FormatShape(std::span<const int64_t> shape) {
  // A message may quote a list that is wrong because it is far too long.
  const bool cut = shape.size() > kMaxRank;
  return absl::StrCat("[", absl::StrJoin(cut ? shape.first(kMaxRank) : shape, ","),
                      cut ? ",...]" : "]");
}

}  // namespace adaptpool
