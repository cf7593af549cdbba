#include "core/plan/cell_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/plan/cell_filter.h"
#include "core/system/float_environment.h"

namespace adaptpool::internal {
namespace {

// Floats of at least 0 order as their bits do, and any other comes after them. A loop over bits
// runs in SIMD.
template <typename Float, typename Bits>
double LargestOrWrong(std::span<const std::byte> weights) {
  Bits most = 0;
  for (size_t at = 0; at < weights.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, weights.data() + at, sizeof(bits));
    most = std::max(most, bits == std::bit_cast<Bits>(Float{-0.0}) ? 0 : bits);
  }
  return std::bit_cast<Float>(most);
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
  const double largest = tensor.info.dtype == DType::kFloat32
                             ? LargestOrWrong<float, uint32_t>(tensor.data)
                             : LargestOrWrong<double, uint64_t>(tensor.data);
  if (largest < 0 || !std::isfinite(largest)) {
    return absl::InvalidArgumentError(
        absl::StrCat("weights holds ", largest, "; each must be finite and at least 0"));
  }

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
  const bool ordinary = largest == 0 || (largest >= 0x1p-200 && largest <= 0x1p20);
  return CellWeights{
      spread.dtype, tensor.data,
      owner,        StridedReader(SizeOf(spread.dtype), input.shape, strides),
      run,          ordinary ? 1 : std::ldexp(1, -std::clamp(std::ilogb(largest), -1000, 1010))};
}

double CellWeights::At(int64_t element) const {
  std::byte weight[sizeof(double)];
  reader.Read(bytes, element * SizeOf(dtype), std::span(weight).first(SizeOf(dtype)));
  return LoadAsDouble(dtype, weight);
}

}  // namespace adaptpool::internal
