#include "tests/fuzz/fuzzed_jobs.h"

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>

#include "adaptpool/spec_fields.h"

namespace adaptpool::server {
namespace {

std::vector<int64_t> SomeNumbers(FuzzedDataProvider& fuzz, int count, int64_t least, int64_t most) {
  std::vector<int64_t> numbers(count);
  for (int64_t& number : numbers) number = fuzz.ConsumeIntegralInRange(least, most);
  return numbers;
}

// Of some of the input's axes, which may be those of one of the three forms.
Mask SomeCells(FuzzedDataProvider& fuzz, const TensorInfo& input,
               std::initializer_list<const DType> dtypes, bool broadcast) {
  TensorInfo info = {fuzz.PickValueInArray(dtypes)};
  for (const int64_t length : input.shape) {
    if (fuzz.ConsumeBool()) info.shape.push_back(broadcast && fuzz.ConsumeBool() ? 1 : length);
  }
  const auto bytes = std::make_shared<std::vector<std::byte>>(fuzz.ConsumeBytes<std::byte>(16));
  bytes->resize(ByteSize(info).value(), std::byte{1});
  return {{info, *bytes}, bytes};
}

Spec SomeSpec(FuzzedDataProvider& fuzz, const TensorInfo& input) {
  const int axes = fuzz.ConsumeIntegralInRange(1, kMaxPooledAxes);
  Spec spec = {.reduction = fuzz.PickValueInArray(kReductionNames).first,
               .return_indices = fuzz.ConsumeBool()};
  if (fuzz.ConsumeBool()) spec.axis = fuzz.ConsumeIntegralInRange(-4, 3);
  if (fuzz.ConsumeBool()) spec.ignore = fuzz.ConsumeIntegralInRange(-1, 3);
  if (fuzz.ConsumeBool())
    spec.mask = SomeCells(fuzz, input, {DType::kUInt8, DType::kInt32}, /*broadcast=*/false);
  if (fuzz.ConsumeBool()) spec.output_dtype = fuzz.PickValueInArray(kAllDTypes);
  if (fuzz.ConsumeBool()) spec.windows = fuzz.PickValueInArray(kWindowRuleNames).first;
  if (fuzz.ConsumeBool()) {
    const Mask cells =
        SomeCells(fuzz, input, {DType::kFloat16, DType::kFloat64}, /*broadcast=*/true);
    spec.weights = {cells.tensor, cells.owner};
  }
  spec.return_counts = fuzz.ConsumeBool();
  spec.min_count = fuzz.ConsumeIntegralInRange(0, 3);
  const int kind = fuzz.ConsumeIntegralInRange(0, 4);
  if (kind == 4) {
    spec.spans.resize(axes);
    for (std::vector<Window>& spans : spec.spans) {
      for (const int64_t start : SomeNumbers(fuzz, fuzz.ConsumeIntegralInRange(0, 6), 0, 12)) {
        spans.push_back({start, start + fuzz.ConsumeIntegralInRange(0, 12)});
      }
    }
    return spec;
  }
  if (kind == 1) {
    spec.kernel = SomeNumbers(fuzz, axes, 1, 5);
    spec.stride = SomeNumbers(fuzz, axes, 1, 5);
    spec.padding = SomeNumbers(fuzz, axes, 0, 2);
    spec.count_padding = fuzz.ConsumeBool();
    spec.dilation = SomeNumbers(fuzz, axes, 1, 3);
    spec.ceil_mode = fuzz.ConsumeBool();
    if (fuzz.ConsumeBool()) spec.count_padding = fuzz.ConsumeBool();
    return spec;
  }
  spec.output_size = SomeNumbers(fuzz, axes, -1, 20);
  if (kind == 2) spec.lengths = SomeNumbers(fuzz, static_cast<int>(input.shape[0]), 0, 12);
  if (kind == 3) {
    const std::vector<int64_t> box = SomeNumbers(fuzz, 5, 0, 12);
    const auto corner = [&](int i) { return static_cast<double>(box[i]); };
    spec.regions = {{{box[0], corner(1), corner(2), corner(3), corner(4)}}};
  }
  return spec;
}

}  // namespace

TensorInfo SomeInput(FuzzedDataProvider& fuzz) {
  return {fuzz.PickValueInArray(kAllDTypes),
          SomeNumbers(fuzz, fuzz.ConsumeIntegralInRange(1, 4), 0, 24)};
}

std::vector<Spec> SomeSpecs(FuzzedDataProvider& fuzz, const TensorInfo& input) {
  std::vector<Spec> specs(fuzz.ConsumeIntegralInRange(1, 3));
  for (Spec& spec : specs) spec = SomeSpec(fuzz, input);
  return specs;
}

}  // namespace adaptpool::server
