#include "core/plan/cell_filter.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "adaptpool/status_macros.h"
#include "core/plan/layout.h"
#include "core/system/float_environment.h"

namespace adaptpool::internal {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any integer element");

// Unset if the dtype cannot hold `value`. A float holds what rounds to a finite one.
std::optional<uint64_t> BitsOf(DType dtype, long double value) {
  const FloatEnvironment environment;
  if (!IsFloat(dtype) && SizeOf(dtype) == 8) {
    const long double least = IsUnsigned(dtype) ? 0 : -0x1p63L;
    if (value != std::trunc(value) || value < least || value >= least + 0x1p64L) return {};
    return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
  }
  uint64_t bits = 0;
  auto* const element = reinterpret_cast<std::byte*>(&bits);
  if (!StoreFromDouble(dtype, static_cast<double>(value), element)) return std::nullopt;
  if (std::isinf(LoadAsDouble(dtype, element)) != std::isinf(value)) return std::nullopt;
  return bits;
}

absl::StatusOr<BitRange> IgnoredBits(DType dtype, long double ignore) {
  const uint64_t all = ~uint64_t{0} >> (64 - 8 * SizeOf(dtype));
  const uint64_t magnitude = all >> 1;
  if (std::isnan(ignore)) {
    const std::optional<uint64_t> infinity = BitsOf(dtype, INFINITY);
    return infinity ? BitRange{magnitude, *infinity + 1, magnitude} : BitRange();
  }
  const std::optional<uint64_t> bits = BitsOf(dtype, ignore);
  if (!bits) {
    if (IsFloat(dtype)) return BitRange();
    return absl::InvalidArgumentError(
        absl::StrFormat("ignore is %.*g, which the input's %s cannot hold",
                        ignore == std::trunc(ignore) ? 20 : 17, ignore, DTypeName(dtype)));
  }
  if (IsFloat(dtype) && (*bits & magnitude) == 0) return BitRange{magnitude, 0, 0};
  return BitRange{all, *bits, *bits};
}

absl::Status CheckMask(const TensorInfo& input, const TensorView& mask, PooledAxes axes) {
  const std::vector<std::vector<int64_t>> shapes = ShapesOfMask(input, axes);
  if (!IsFloat(mask.info.dtype) && std::ranges::count(shapes, mask.info.shape) > 0)
    return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "mask is ", DTypeName(mask.info.dtype), " ", FormatShape(mask.info.shape),
      ", but must be bool or an integer dtype, with the shape ", FormatShapes(shapes)));
}

template <typename Bits>
void Narrow(std::span<const std::byte> elements, std::byte* entries) {
  for (size_t i = 0; i < elements.size() / sizeof(Bits); ++i) {
    Bits bits = 0;
    std::memcpy(&bits, elements.data() + i * sizeof(Bits), sizeof(Bits));
    entries[i] = static_cast<std::byte>(bits != 0);
  }
}

}  // namespace

std::vector<std::vector<int64_t>> ShapesOfMask(const TensorInfo& input, PooledAxes axes) {
  const auto pooled = std::span(input.shape).subspan(axes.first, axes.count);
  std::vector<std::vector<int64_t>> shapes = {{pooled.begin(), pooled.end()}};
  if (axes.first > 0) {
    shapes.push_back({input.shape[0]});
    shapes.back().insert(shapes.back().end(), pooled.begin(), pooled.end());
  }
  if (shapes.back() != input.shape) shapes.push_back(input.shape);
  return shapes;
}

std::string FormatShapes(std::span<const std::vector<int64_t>> shapes) {
  return absl::StrJoin(shapes, " or ", [](std::string* out, const std::vector<int64_t>& shape) {
    *out += FormatShape(shape);
  });
}

void NarrowMask(DType dtype, std::span<const std::byte> elements, std::byte* entries) {
  if (SizeOf(dtype) == 1) Narrow<uint8_t>(elements, entries);
  if (SizeOf(dtype) == 2) Narrow<uint16_t>(elements, entries);
  if (SizeOf(dtype) == 4) Narrow<uint32_t>(elements, entries);
  if (SizeOf(dtype) == 8) Narrow<uint64_t>(elements, entries);
}

absl::StatusOr<CellFilter> CellFilter::Create(const TensorInfo& input, const Spec& spec,
                                              PooledAxes axes) {
  CellFilter filter;
  if (spec.ignore) {
    ADAPTPOOL_ASSIGN_OR_RETURN(filter.ignored, IgnoredBits(input.dtype, *spec.ignore));
  }
  if (!spec.mask) return filter;
  const TensorView& mask = spec.mask->tensor;
  ADAPTPOOL_RETURN_IF_ERROR(CheckMask(input, mask, axes));
  filter.given_at_run = spec.mask->given_at_run;
  if (!filter.given_at_run) {
    ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(mask.info, mask.data.size(), "mask"));
  }
  filter.mask = mask.data;
  filter.mask_owner = spec.mask->owner;
  if (SizeOf(mask.info.dtype) > 1) {
    const auto bytes =
        std::make_shared<std::vector<std::byte>>(mask.data.size() / SizeOf(mask.info.dtype));
    NarrowMask(mask.info.dtype, mask.data, bytes->data());
    filter.mask = *bytes;
    filter.mask_owner = bytes;
  }

  const auto product = [&](int first, size_t last) {
    return Product(std::span(input.shape).subspan(first, last - first));
  };
  const size_t rank = input.shape.size();
  const int end = axes.first + axes.count;
  const bool whole = mask.info.shape.size() == rank;
  filter.mask_item_bytes = product(axes.first, whole ? rank : end);
  filter.spans_channels = !whole && product(end, rank) > 1;
  if (!whole) filter.items_per_mask = product(std::ssize(mask.info.shape) - axes.count, axes.first);
  return filter;
}

uint64_t EmptyWindowBits(DType output, const Spec& spec) {
  if (!spec.ignore) return 0;
  // Which NaN that is does not depend on the client.
  return BitsOf(output, std::isnan(*spec.ignore) ? NAN : *spec.ignore).value_or(0);
}

}  // namespace adaptpool::internal
