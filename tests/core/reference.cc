#include "tests/core/reference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace adaptpool::testing {
namespace {

static_assert(std::numeric_limits<Exact>::digits >= 64);

__extension__ using Wide = __int128;

template <typename T>
T Read(const TensorView& tensor, int64_t index) {
  T value;
  std::memcpy(&value, tensor.data.data() + index * sizeof(T), sizeof(T));
  return value;
}

float FromFloat16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float value = exponent == 0 ? fraction * 0x1p-24F : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) value = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -value : value;
}

struct Extent {
  int64_t start = 0;
  int64_t end = 1;
  int64_t padded_size = 0;  // Set if the padding counts.
  int64_t step = 1;
  // An area window is the real interval [from, to) / parts.
  int64_t parts = 0;
  int64_t from = 0;
  int64_t to = 0;

  Exact Share(int64_t cell) const {
    if (parts == 0) return 1;
    return static_cast<Exact>(std::min(to, (cell + 1) * parts) - std::max(from, cell * parts)) /
           parts;
  }
};

template <typename Float>
Extent RegionBin(double near, double far, double scale, int64_t i, int64_t bins, int64_t length) {
  const int64_t first = std::llround(static_cast<Float>(near) * static_cast<Float>(scale));
  const int64_t last = std::llround(static_cast<Float>(far) * static_cast<Float>(scale));
  const Float size =
      static_cast<Float>(std::max<int64_t>(last - first + 1, 1)) / static_cast<Float>(bins);
  const auto clip = [&](Float bound) {
    return std::clamp<int64_t>(first + static_cast<int64_t>(bound), 0, length);
  };
  return {clip(std::floor(static_cast<Float>(i) * size)),
          clip(std::ceil(static_cast<Float>(i + 1) * size))};
}

// The window of output `i` on pooled axis `axis`, for item `batch` of the output's axis 0.
Extent WindowOf(const Spec& spec, DType dtype, int axis, int64_t batch, int64_t i, int64_t length,
                int64_t outputs) {
  if (spec.regions) {
    const Region& box = (*spec.regions)[batch];
    const auto bin = dtype == DType::kFloat64 ? RegionBin<double> : RegionBin<float>;
    return bin(axis == 0 ? box.y1 : box.x1, axis == 0 ? box.y2 : box.x2, spec.spatial_scale, i,
               outputs, length);
  }
  if (!spec.spans.empty()) return {spec.spans[axis][i].start, spec.spans[axis][i].end};
  if (spec.kernel.empty()) {
    if (spec.lengths && axis == 0) length = (*spec.lengths)[batch];
    const int64_t start = i * length / outputs;
    const int64_t end = ((i + 1) * length + outputs - 1) / outputs;
    if (spec.windows != WindowRule::kArea) return {start, end};
    return {
        .start = start, .end = end, .parts = outputs, .from = i * length, .to = (i + 1) * length};
  }
  const int64_t padding = spec.padding.empty() ? 0 : spec.padding[axis];
  Extent window = {.step = spec.dilation.empty() ? 1 : spec.dilation[axis]};
  window.start = i * (spec.stride.empty() ? spec.kernel : spec.stride)[axis] - padding;
  window.end = window.start + spec.kernel[axis] * window.step;
  for (int64_t at = window.start;
       spec.count_padding == true && at < std::min(window.end, length + padding); at += window.step)
    ++window.padded_size;
  while (window.start < 0) window.start += window.step;
  window.end = std::min(window.end, length);
  return window;
}

int64_t OutputLength(const Spec& spec, int axis, int64_t length) {
  if (!spec.spans.empty()) return std::ssize(spec.spans[axis]);
  if (spec.kernel.empty()) return spec.output_size[axis] < 0 ? length : spec.output_size[axis];
  const int64_t padding = spec.padding.empty() ? 0 : spec.padding[axis];
  const int64_t stride = (spec.stride.empty() ? spec.kernel : spec.stride)[axis];
  const int64_t span =
      (spec.kernel[axis] - 1) * (spec.dilation.empty() ? 1 : spec.dilation[axis]) + 1;
  const int64_t outputs =
      (length + 2 * padding - span + (spec.ceil_mode ? stride - 1 : 0)) / stride + 1;
  return (outputs - 1) * stride >= length + padding ? outputs - 1 : outputs;
}

// `ignore` as an element of `dtype`, if that can hold it.
std::optional<Exact> IgnoreAs(DType dtype, const Spec& spec) {
  std::byte element[8];
  if (!spec.ignore) return std::nullopt;
  if (!IsFloat(dtype) && std::abs(*spec.ignore) > 0x1p53L) return spec.ignore;
  if (!StoreFromDouble(dtype, static_cast<double>(*spec.ignore), element)) return std::nullopt;
  const Exact value = ElementOf({{dtype, {}}, element}, 0);
  return std::isinf(value) == std::isinf(*spec.ignore) ? std::optional(value) : std::nullopt;
}

bool AreSame(Exact a, Exact b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// One window's results.
struct Reduced {
  void Add(Exact cell, int64_t position, bool least) {
    if (index < 0 || std::isnan(cell) || (least ? cell < best : cell > best)) {
      best = cell;
      index = position;
      winner = cells;
    }
    // Compensated, since a plain sum of millions would err by more than float64's bound.
    const Exact next = sum + cell;
    if (std::isfinite(next)) {
      error += std::abs(sum) >= std::abs(cell) ? sum - next + cell : cell - next + sum;
    }
    sum = next;
    magnitude += std::abs(cell);
    ++cells;
  }

  Exact best = 0;
  int64_t index = -1;
  Exact sum = 0;
  Exact error = 0;
  Exact magnitude = 0;
  int64_t cells = 0;
  bool may_overflow = true;
  Wide whole_sum = 0;
  Exact divisor = 1;
  std::span<const int64_t> kept;  // The elements, even if they are too few.
  int64_t winner = 0;             // Among those.
};

// A sum is a mean with a divisor of 1.
bool IsRightMean(Exact actual, const Reduced& window, Exact divisor, DType dtype) {
  const Exact mean = (window.sum + window.error) / divisor;
  if (std::isnan(mean)) return std::isnan(actual);
  if (std::isinf(mean)) return actual == mean;
  const bool wide = dtype == DType::kFloat64;
  Exact bound = 32 * (wide ? 0x1p-52L : 0x1p-23L) * window.magnitude / divisor;
  bound += wide ? 0x1p-1074L : 0x1p-149L;
  if (dtype == DType::kFloat16) bound += std::max(std::abs(mean) * 0x1p-11L, 0x1p-25L);
  if (dtype == DType::kBFloat16) bound += std::max(std::abs(mean) * 0x1p-8L, 0x1p-134L);
  // A mean of cells that the output can hold is finite.
  if (std::isinf(actual))
    return window.may_overflow && (actual > 0 ? mean : -mean) + bound >= LargestFinite(dtype);
  return std::abs(actual - mean) <= bound;
}

bool IsRightRoundedMean(Exact actual, const Reduced& window, const Spec& spec) {
  if (spec.ignore == actual) return false;
  if (spec.weights || spec.windows == WindowRule::kArea) {
    // One step from the exact one, which may itself have stepped aside.
    const Exact mean = (window.sum + window.error) / window.divisor;
    return std::abs(actual - mean) <= (spec.ignore ? 2.5 : 1.5);
  }
  const auto divisor = static_cast<Wide>(window.divisor);
  const auto error = [&](Wide mean) { return mean * divisor - window.whole_sum; };
  Wide mean = window.whole_sum / divisor + 1;
  while (2 * error(mean) > divisor || (2 * error(mean) == divisor && mean % 2 != 0)) --mean;
  if (spec.ignore == static_cast<Exact>(mean)) mean += error(mean) > 0 ? -1 : 1;
  return actual == static_cast<Exact>(mean);
}

bool IsRightExtreme(Exact actual, Exact best, bool with_sign) {
  if (std::isnan(best)) return std::isnan(actual);
  return actual == best && (!with_sign || std::signbit(actual) == std::signbit(best));
}

// The mode or median of some elements.
Exact Selected(const TensorView& input, std::span<const int64_t> elements, Reduction reduction) {
  std::vector<Exact> cells;
  for (const int64_t element : elements) {
    const Exact cell = ElementOf(input, element);
    if (std::isnan(cell)) return NAN;
    cells.push_back(cell == 0 ? 0 : cell);
  }
  std::ranges::sort(cells);
  if (reduction == Reduction::kMedian) return cells[(cells.size() - 1) / 2];
  std::map<Exact, int64_t> counts;
  for (const Exact cell : cells) ++counts[cell];
  // This finds the first of the greatest.
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

// The first pooled axis, and how many there are.
std::pair<int, int> PooledAxes(const TensorInfo& input, const Spec& spec) {
  const int rank = static_cast<int>(input.shape.size());
  const int axes =
      static_cast<int>(spec.output_size.size() + spec.kernel.size() + spec.spans.size());
  return {(spec.axis.value_or(-axes) + rank) % rank, axes};
}

TensorInfo OutputOf(const TensorInfo& input, const Spec& spec) {
  const auto [first, axes] = PooledAxes(input, spec);
  TensorInfo output = input;
  if (spec.reduction == Reduction::kAvg && !IsFloat(input.dtype)) {
    output.dtype = SizeOf(input.dtype) <= 2 ? DType::kFloat32 : DType::kFloat64;
  }
  if (spec.reduction == Reduction::kSum && !IsFloat(input.dtype))
    output.dtype = IsUnsigned(input.dtype) ? DType::kUInt64 : DType::kInt64;
  if (spec.reduction == Reduction::kSum && !IsFloat(input.dtype) &&
      (spec.weights || spec.windows == WindowRule::kArea))
    output.dtype = DType::kFloat64;
  output.dtype = spec.output_dtype.value_or(output.dtype);
  for (int axis = 0; axis < axes; ++axis) {
    output.shape[first + axis] = OutputLength(spec, axis, input.shape[first + axis]);
  }
  if (spec.regions) output.shape[0] = std::ssize(*spec.regions);
  return output;
}

// Calls `visit(output, window)` for each window, until that describes a fault.
template <class Visit>
std::string ForEachWindow(const TensorView& input, const Spec& spec, Visit visit) {
  const std::vector<int64_t>& shape = input.info.shape;
  const int rank = static_cast<int>(shape.size());
  const auto [first, axes] = PooledAxes(input.info, spec);
  const TensorInfo expected = OutputOf(input.info, spec);
  std::array<int64_t, 3> in = {1, 1, 1};
  std::array<int64_t, 3> out = {1, 1, 1};
  std::copy_n(shape.begin() + first, axes, in.begin());
  std::copy_n(expected.shape.begin() + first, axes, out.begin());

  int64_t per_batch = 1;
  int64_t inner = 1;
  for (int axis = 1; axis < first; ++axis) per_batch *= shape[axis];
  for (int axis = first + axes; axis < rank; ++axis) inner *= shape[axis];
  const std::optional<Exact> ignored = IgnoreAs(input.info.dtype, spec);
  const int64_t plane = in[0] * in[1] * in[2];
  const auto is_masked = [&](int64_t outer, int64_t position, int64_t element) {
    if (!spec.mask) return false;
    const TensorView& mask = spec.mask->tensor;
    if (mask.info.shape == shape) return ElementOf(mask, element) == 0;
    const int64_t batch = std::ssize(mask.info.shape) == axes ? 0 : outer / per_batch;
    return ElementOf(mask, batch * plane + position) == 0;
  };
  const auto weight_of = [&](int64_t element) -> Exact {
    if (!spec.weights) return 1;
    const std::vector<int64_t>& own = spec.weights->tensor.info.shape;
    int64_t entry = 0;
    int64_t stride = 1;
    for (int axis = rank - 1, left = static_cast<int>(own.size()); left > 0;
         element /= shape[axis--]) {
      if (own.size() < shape.size() && axis > 0 && (axis < first || axis >= first + axes)) continue;
      entry += element % shape[axis] % own[--left] * stride;
      stride *= own[left];
    }
    return ElementOf(spec.weights->tensor, entry);
  };
  const int64_t outputs = *ByteSize(expected) / SizeOf(expected.dtype);
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < outputs; ++i) {
    int64_t outer = i / inner;
    std::array<int64_t, 3> bin = {};
    for (int axis = 2; axis >= 0; outer /= out[axis--]) bin[axis] = outer % out[axis];
    const int64_t batch = outer / per_batch;
    if (spec.regions) outer = (*spec.regions)[batch].batch * per_batch + outer % per_batch;
    std::array<Extent, 3> w;
    for (int axis = 0; axis < axes; ++axis) {
      w[axis] = WindowOf(spec, input.info.dtype, axis, batch, bin[axis], in[axis], out[axis]);
    }

    Reduced window;
    kept.clear();
    int64_t left_out = 0;
    Reduced weights;
    for (int64_t z = w[0].start; z < w[0].end; z += w[0].step) {
      for (int64_t y = w[1].start; y < w[1].end; y += w[1].step) {
        for (int64_t x = w[2].start; x < w[2].end; x += w[2].step) {
          const int64_t position = (z * in[1] + y) * in[2] + x;
          const int64_t element = (outer * plane + position) * inner + i % inner;
          const Exact value = ElementOf(input, element);
          const Exact weight = weight_of(element) * w[0].Share(z) * w[1].Share(y) * w[2].Share(x);
          if (weight == 0 || is_masked(outer, position, element) ||
              (ignored && AreSame(value, *ignored))) {
            ++left_out;
            continue;
          }
          kept.push_back(element);
          weights.Add(weight, 0, false);
          window.Add(weight * value, position, spec.reduction == Reduction::kMin);
          if (!IsFloat(input.info.dtype)) window.whole_sum += static_cast<Wide>(value);
        }
      }
    }

    if (window.cells < spec.min_count) window = {};
    window.kept = kept;
    window.divisor = weights.sum + weights.error;
    window.may_overflow = spec.reduction == Reduction::kSum || spec.output_dtype;
    if (w[0].padded_size > 0 && !spec.weights) {
      window.divisor = 1;
      for (int axis = 0; axis < axes; ++axis) window.divisor *= w[axis].padded_size;
      window.divisor -= left_out;
    }
    if (spec.reduction == Reduction::kSum) window.divisor = 1;
    if (std::string fault = visit(i, window); !fault.empty()) return fault;
  }
  return "";
}

}  // namespace

double LargestFinite(DType dtype) {
  if (dtype == DType::kFloat64) return DBL_MAX;
  if (dtype == DType::kFloat32) return FLT_MAX;
  return dtype == DType::kFloat16 ? 65'504 : 0x1.FEp127;
}

Exact ElementOf(const TensorView& tensor, int64_t index) {
  switch (tensor.info.dtype) {
      // clang-format off
    case DType::kFloat32: return Read<float>(tensor, index);
    case DType::kFloat64: return Read<double>(tensor, index);
    case DType::kFloat16: return FromFloat16(Read<uint16_t>(tensor, index));
    case DType::kBFloat16: return std::bit_cast<float>(uint32_t{Read<uint16_t>(tensor, index)} << 16);
    case DType::kInt8: return Read<int8_t>(tensor, index);
    case DType::kInt16: return Read<int16_t>(tensor, index);
    case DType::kInt32: return Read<int32_t>(tensor, index);
    case DType::kInt64: return Read<int64_t>(tensor, index);
    case DType::kUInt8: return Read<uint8_t>(tensor, index);
    case DType::kUInt16: return Read<uint16_t>(tensor, index);
    case DType::kUInt32: return Read<uint32_t>(tensor, index);
    case DType::kUInt64: break;
      // clang-format on
  }
  return Read<uint64_t>(tensor, index);
}

std::string FindFault(const TensorView& input, const Spec& spec, const Result& result) {
  const TensorInfo expected = OutputOf(input.info, spec);
  if (result.output.info != expected) return "output " + FormatShape(result.output.info.shape);
  if (result.indices.has_value() != spec.return_indices) return "indices missing or unasked for";
  if (result.indices && result.indices->info != TensorInfo{spec.index_dtype, expected.shape}) {
    return "indices of the wrong dtype or shape";
  }
  if (result.counts.has_value() != spec.return_counts) return "counts missing or unasked for";
  if (result.counts && result.counts->info != TensorInfo{DType::kInt64, expected.shape}) {
    return "counts of the wrong dtype or shape";
  }

  const Exact empty = IgnoreAs(expected.dtype, spec).value_or(0);
  const bool sums = spec.reduction == Reduction::kSum;
  const TensorView output = result.output.view();
  const TensorView indices = result.indices ? result.indices->view() : TensorView{};
  return ForEachWindow(input, spec, [&](int64_t i, const Reduced& window) -> std::string {
    if (result.counts && result.counts->values<int64_t>()[i] != std::ssize(window.kept)) {
      return "count " + std::to_string(i) + " is not " + std::to_string(window.kept.size());
    }
    const Exact actual = ElementOf(output, i);
    const Exact index = result.indices ? ElementOf(indices, i) : window.index;
    const bool average = sums || spec.reduction == Reduction::kAvg;
    const bool selects = spec.reduction >= Reduction::kMode && window.cells > 0;
    const Exact best = selects ? Selected(input, window.kept, spec.reduction) : window.best;
    const auto is_right = [&] {
      if (window.cells == 0) return AreSame(actual, empty);
      if (sums && !IsFloat(expected.dtype))
        return Read<uint64_t>(output, i) == static_cast<uint64_t>(window.whole_sum);
      if (average && !IsFloat(expected.dtype)) return IsRightRoundedMean(actual, window, spec);
      return average ? IsRightMean(actual, window, window.divisor, expected.dtype)
                     : IsRightExtreme(actual, best, spec.return_indices || selects);
    };
    if (index == window.index && is_right()) return "";
    std::ostringstream fault;
    fault.precision(20);
    fault << "output " << i << " is " << actual << " at " << index << ", not "
          << (average ? window.sum / window.divisor : best) << " at " << window.index;
    return fault.str();
  });
}

std::string FindGradientFault(const TensorView& input, const Spec& spec, const TensorView& outputs,
                              const TensorView& gradient) {
  std::vector<Reduced> cells(input.data.size() / SizeOf(input.info.dtype));
  ForEachWindow(input, spec, [&](int64_t i, const Reduced& window) {
    if (window.cells == 0) return "";
    if (spec.reduction < Reduction::kAvg) {
      cells[window.kept[window.winner]].Add(ElementOf(outputs, i), 0, false);
      return "";
    }
    const Exact share = ElementOf(outputs, i) / window.divisor;
    for (const int64_t element : window.kept) cells[element].Add(share, 0, false);
    return "";
  });
  for (size_t i = 0; i < cells.size(); ++i) {
    // Terms are added one after another, so the bound of a sum grows with their number.
    cells[i].magnitude *= 1 + static_cast<Exact>(cells[i].cells) / 32;
    const Exact actual = ElementOf(gradient, i);
    if (cells[i].cells == 0 ? actual == 0 : IsRightMean(actual, cells[i], 1, input.info.dtype))
      continue;
    return "gradient " + std::to_string(i) + " is " + std::to_string(actual) + ", not " +
           std::to_string(cells[i].sum);
  }
  return "";
}

}  // namespace adaptpool::testing
