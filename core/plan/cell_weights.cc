#include "core/plan/cell_weights.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/plan/cell_filter.h"
#include "core/system/float_environment.h"

namespace adaptpool::internal {
namespace {

template <typename Float>
absl::StatusOr<double> CheckAndScale(std::span<const std::byte> weights) {
  const auto for_each = [&](auto visit) {
    for (size_t at = 0; at < weights.size(); at += sizeof(Float)) {
      Float weight = 0;
      std::memcpy(&weight, weights.data() + at, sizeof(weight));
      visit(weight);
    }
  };
  // Most need no scale, which a loop in SIMD can tell.
  std::conditional_t<sizeof(Float) == 4, int32_t, int64_t> unusual = 0;
  for_each([&](Float weight) {
    unusual |=
        (weight <= 0x1p100F ? 0 : 1) | ((weight == 0 ? 0 : 1) & (weight >= 0x1p-126F ? 0 : 1));
  });
  if (unusual == 0) return 1;
  double least = INFINITY;
  double largest = 0;
  std::optional<double> wrong;
  for_each([&](double weight) {
    if (!wrong && (weight < 0 || !std::isfinite(weight))) wrong = weight;
    if (weight > 0) least = std::min(least, weight);
    largest = std::max(largest, weight);
  });
  if (wrong) return Invalid("weights holds ", *wrong, "; each must be finite and at least 0");
  const double scale = std::ldexp(1, std::min(200 - std::ilogb(largest), 1000));
  if (least * scale >= 0x1p-900) return scale;
  return Invalid("weights holds ", least, " and ", largest,
                 ", which are more than 2^1100 times apart; set the least to 0");
}

Weights Widened(const TensorView& weights) {
  const auto floats = std::make_shared<std::vector<float>>(weights.data.size() / 2);
  for (size_t i = 0; i < floats->size(); ++i) {
    (*floats)[i] = static_cast<float>(LoadAsDouble(weights.info.dtype, &weights.data[2 * i]));
  }
  return {{{DType::kFloat32, weights.info.shape}, std::as_bytes(std::span(*floats))}, floats};
}

}  // namespace

absl::StatusOr<CellWeights> CellWeights::Create(const TensorInfo& input, const Weights& given,
                                                PooledAxes axes) {
  const FloatEnvironment environment;
  const TensorInfo& info = given.tensor.info;
  const std::vector<std::vector<int64_t>> shapes = ShapesOfMask(input, axes);
  const auto fits = [&](const std::vector<int64_t>& shape) {
    return std::ranges::equal(info.shape, shape,
                              [](int64_t own, int64_t full) { return own == 1 || own == full; });
  };
  if (!IsFloat(info.dtype) || std::ranges::none_of(shapes, fits)) {
    return absl::InvalidArgumentError(
        absl::StrCat("weights is ", DTypeName(info.dtype), " ", FormatShape(info.shape),
                     ", but must be a float dtype, with the shape ", FormatShapes(shapes),
                     ", in which any axis may be 1"));
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(info, given.tensor.data.size(), "weights"));
  const auto [tensor, owner] = SizeOf(info.dtype) == 2 ? Widened(given.tensor) : given;
  ADAPTPOOL_ASSIGN_OR_RETURN(const double scale, tensor.info.dtype == DType::kFloat32
                                                     ? CheckAndScale<float>(tensor.data)
                                                     : CheckAndScale<double>(tensor.data));

  TensorInfo spread = tensor.info;
  if (spread.shape.size() < input.shape.size()) {
    spread.shape.assign(input.shape.size(), 1);
    if (std::ssize(info.shape) > axes.count) spread.shape[0] = info.shape[0];
    std::ranges::copy(std::span(info.shape).last(axes.count), &spread.shape[axes.first]);
  }
  std::vector<int64_t> strides = DenseStrides(spread);
  int64_t run = 1;
  bool shared = true;
  for (size_t axis = strides.size(); axis-- > 0;) {
    if (spread.shape[axis] == 1) strides[axis] = 0;
    shared &= spread.shape[axis] == 1;
    if (shared) run *= input.shape[axis];
  }
  const StridedReader reader(SizeOf(spread.dtype), input.shape, strides);
  return CellWeights{spread.dtype, tensor.data, owner, reader, run, scale};
}

double CellWeights::At(int64_t element) const {
  return LoadAsDouble(dtype, bytes.data() + reader.OffsetOf(element));
}

}  // namespace adaptpool::internal
