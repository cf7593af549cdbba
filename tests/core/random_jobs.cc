#include "tests/core/random_jobs.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "adaptpool/plan.h"
#include "core/plan/selection.h"
#include "tests/core/reference.h"

namespace adaptpool::testing {

std::string RandomJob::Describe() const {
  const char* const reductions[] = {"max", "min", "avg", "sum", "mode", "median"};
  std::string text = std::string(reductions[static_cast<int>(spec.reduction)]) + " of " +
                     DTypeName(input.info.dtype) + FormatShape(input.info.shape) + " to " +
                     FormatShape(spec.output_size) + " kernel " + FormatShape(spec.kernel) +
                     " stride " + FormatShape(spec.stride) + " padding " +
                     FormatShape(spec.padding);
  if (!spec.dilation.empty()) text += " dilation " + FormatShape(spec.dilation);
  if (spec.ceil_mode) text += " ceil_mode";
  if (spec.count_padding == true) text += " count_padding";
  if (spec.mask) text += " mask " + FormatShape(spec.mask->tensor.info.shape);
  if (spec.ignore) text += " ignore " + std::to_string(*spec.ignore);
  for (const std::vector<Window>& spans : spec.spans) {
    text += " " + std::to_string(spans.size()) + " spans";
  }
  if (spec.output_dtype) text += std::string(" as ") + DTypeName(*spec.output_dtype);
  if (spec.windows == WindowRule::kArea) text += " by area";
  if (spec.weights) text += " weights " + FormatShape(spec.weights->tensor.info.shape);
  if (spec.return_counts) text += " with counts";
  if (spec.min_count > 0) text += " min_count " + std::to_string(spec.min_count);
  if (spec.axis) text += " axis " + std::to_string(*spec.axis);
  if (spec.return_indices) text += " with indices";
  if (spec.lengths) text += " lengths " + FormatShape(*spec.lengths);
  if (spec.regions) text += " in " + std::to_string(spec.regions->size()) + " regions";
  return text;
}

// Mostly short, or next to a multiple of a vector's width.
int64_t JobGenerator::Length() {
  if (OneIn(2)) return Between(1, 12);
  if (!OneIn(4)) return OneOf({4, 8, 16, 32, 48, 64, 128}) + Between(-2, 2);
  return Between(1, OneOf({100, 700, 10'000, 300'000}));
}

int64_t JobGenerator::OutputSize(int64_t length) {
  return OneOf({1, kKeepSize, Between(1, 4), Between(1, length), Between(1, length),
                length / Between(1, 40) + 1, Between(length, 4 * length), Between(1, 50 * length)});
}

Spec JobGenerator::AnyReduction() {
  Spec spec{.reduction = static_cast<Reduction>(OneOf({0, 0, 1, 1, 2, 2, 3, 4, 5}))};
  spec.return_indices = spec.reduction < Reduction::kAvg && !OneIn(3);
  if (OneIn(3)) spec.index_dtype = DType::kInt32;
  return spec;
}

// Segments, windows that slide unevenly, or any at all. Some may be empty.
std::vector<Window> JobGenerator::Spans(int64_t length) {
  const int64_t style = Between(0, 2);
  const int64_t least = OneIn(3) ? 0 : 1;
  const int64_t widest = OneOf({2, 4, 40, length});
  const int64_t count = style == 2 || OneIn(4) ? Between(1, OneOf({3, 30})) : 2 * length;
  std::vector<Window> spans;
  for (Window last; std::ssize(spans) < count && (style == 2 || last.end < length);) {
    int64_t start = style == 0 ? last.end : last.start + Between(0, OneIn(9) ? 4 * widest : widest);
    start = style == 2 ? Between(0, length) : std::min(start, length);
    const int64_t end = std::min(start + Between(least, widest), length);
    last = spans.emplace_back(start, style == 2 ? end : std::max(end, last.end));
  }
  return spans;
}

void JobGenerator::AddWindows(WindowKind kind, const TensorInfo& input, int first, int axes,
                              Spec& spec) {
  spec.axis = OneIn(2) ? first : first - static_cast<int>(input.shape.size());
  const bool dilates = OneIn(3);
  for (int axis = first; axis < first + axes; ++axis) {
    const int64_t length = input.shape[axis];
    if (kind == WindowKind::kFixed) {
      const int64_t kernel = Between(1, OneOf({3, 3, 7, length + 4}));
      spec.kernel.push_back(kernel);
      spec.stride.push_back(Between(1, OneOf({2, kernel, kernel + 5})));
      const int64_t dilation = dilates ? Between(1, OneOf({2, 4, length + 1})) : 1;
      if (dilates) spec.dilation.push_back(dilation);
      spec.padding.push_back(OneIn(2) ? 0 : Between(0, ((kernel - 1) * dilation + 1) / 2));
      spec.ceil_mode = OneIn(2);
      spec.count_padding = OneIn(2);
    } else if (kind == WindowKind::kSpans) {
      spec.spans.push_back(Spans(length));
    } else {
      spec.output_size.push_back(kind == WindowKind::kRegions ? Between(1, 9) : OutputSize(length));
    }
  }
  if (kind == WindowKind::kLengths) {
    spec.lengths.emplace(input.shape[0]);
    for (int64_t& length : *spec.lengths) length = OneIn(10) ? 0 : Between(1, input.shape[first]);
  }
  if (kind == WindowKind::kRegions) {
    spec.spatial_scale = 1.0 / static_cast<double>(OneOf({1, 3, 16}));
    // Quarters of a cell, so that some corners are halves. Some boxes leave the map or are
    // inverted.
    const auto corner = [&](int axis) {
      const int64_t length = input.shape[axis];
      return static_cast<double>(Between(-length - 4, 5 * length + 4)) / 4 / spec.spatial_scale;
    };
    spec.regions.emplace(Between(1, 6));
    for (Region& box : *spec.regions) {
      box = {Between(0, input.shape[0] - 1), corner(first + 1), corner(first), corner(first + 1),
             corner(first)};
      if (box.x1 > box.x2 && !OneIn(8)) std::swap(box.x1, box.x2);
      if (box.y1 > box.y2 && !OneIn(8)) std::swap(box.y1, box.y2);
    }
  }
}

RandomJob JobGenerator::Job(WindowKind kind, int64_t elements) {
  const DType dtype = OneIn(4) ? DType::kFloat32 : kAllDTypes[Between(0, 11)];
  const bool regions = kind == WindowKind::kRegions;
  const int axes = regions ? 2 : static_cast<int>(Between(1, 3));
  const bool has_inner = OneIn(2);
  const int first = regions ? (has_inner ? 1 : 2)
                            : static_cast<int>(Between(kind == WindowKind::kLengths ? 1 : 0, 2));
  while (true) {
    TensorInfo input = {dtype, {}};
    for (int axis = 0; axis < first; ++axis) input.shape.push_back(Between(1, OneOf({2, 6, 40})));
    for (int axis = 0; axis < axes; ++axis) input.shape.push_back(Length());
    if (has_inner) input.shape.push_back(OneIn(2) ? Between(1, 9) : Length());
    Spec spec = AnyReduction();
    AddWindows(kind, input, first, axes, spec);
    ChooseSumming(dtype, spec);
    // Drawing again is simpler than drawing only what is valid and small enough.
    const absl::StatusOr<Plan> plan = Plan::Create(input, spec);
    if (!plan.ok()) continue;
    const int64_t input_elements = *ByteSize(input) / SizeOf(dtype);
    const int64_t weight = internal::Selects(spec.reduction) ? internal::kSelectionWork : 1;
    // Lengths and regions cost the reference nothing to set up.
    const bool by_item = (spec.lengths || spec.regions) && plan->cost().work > 0;
    const int64_t setup = by_item ? plan->state().groups.SetupWork() : 0;
    const int64_t size = std::max(plan->cost().work / weight - setup, input_elements);
    // The reference reads a window afresh for each output, however often upsampling repeats it.
    double rereads = 1;
    for (int axis = first; axis < first + axes; ++axis) {
      rereads *= std::max(1.0, static_cast<double>(plan->output().shape[axis]) /
                                   static_cast<double>(input.shape[axis]));
    }
    const double reads = rereads * static_cast<double>(input_elements);
    if (size <= elements && reads <= 4.0 * static_cast<double>(elements)) {
      RandomJob job = {Elements(input), std::move(spec)};
      if (OneIn(3)) LeaveCellsOut(job.input, first, axes, job.spec);
      if (OneIn(4)) AddWeights(job.input.info, first, axes, job.spec);
      job.spec.return_counts = OneIn(6);
      if (OneIn(8)) job.spec.min_count = OneOf({1, 2, 4, 30});
      return job;
    }
  }
}

std::vector<int64_t> JobGenerator::ShapeOfMask(const TensorInfo& input, int first, int axes) {
  std::vector<int64_t> shape(input.shape.begin() + first, input.shape.begin() + first + axes);
  if (first > 0 && OneIn(2)) shape.insert(shape.begin(), input.shape[0]);
  return OneIn(3) ? input.shape : shape;
}

void JobGenerator::LeaveCellsOut(const Tensor& input, int first, int axes, Spec& spec) {
  const DType dtype = input.info.dtype;
  if (!OneIn(3)) {
    const int64_t elements = std::ssize(input.data.span()) / SizeOf(dtype);
    const Exact choices[] = {NAN, 0, ElementOf(input.view(), Between(0, elements - 1))};
    spec.ignore = choices[OneOf({0, 1, 2, 2})];
    if (OneIn(2)) return;
  }
  const std::vector<int64_t> shape = ShapeOfMask(input.info, first, axes);
  const auto mask = std::make_shared<Tensor>(
      Tensor::Allocate({OneIn(4) ? DType::kInt64 : DType::kUInt8, shape}).value());
  const size_t size = SizeOf(mask->info.dtype);
  const int64_t kept_of_ten = OneOf({0, 1, 5, 9});
  std::ranges::fill(mask->data.span(), std::byte{0});
  for (size_t at = 0; at < mask->data.size(); at += size) {
    if (Between(0, 9) < kept_of_ten)
      mask->data.data()[at + random_() % size] = static_cast<std::byte>(OneOf({1, 128}));
  }
  spec.mask = {mask->view(), mask};
}

void JobGenerator::ChooseSumming(DType input, Spec& spec) {
  if (spec.reduction != Reduction::kAvg && spec.reduction != Reduction::kSum) return;
  if (!spec.output_size.empty() && !spec.regions)
    spec.windows = OneIn(3) ? WindowRule::kArea : WindowRule::kOverlap;
  if (OneIn(4)) spec.output_dtype = kAllDTypes[Between(0, 3)];
  if (spec.reduction == Reduction::kAvg && OneIn(2) &&
      (SizeOf(input) < 8 || spec.windows != WindowRule::kArea))
    spec.output_dtype = input;
}

void JobGenerator::AddWeights(const TensorInfo& input, int first, int axes, Spec& spec) {
  std::vector<int64_t> shape = ShapeOfMask(input, first, axes);
  for (int64_t& length : shape) length = OneIn(3) ? 1 : length;
  const DType dtype = kAllDTypes[OneOf({0, 0, 1, 1, 2, 3})];
  const auto weights = std::make_shared<Tensor>(Tensor::Allocate({dtype, shape}).value());
  const bool is_extreme = dtype == DType::kFloat64 && spec.reduction == Reduction::kAvg && OneIn(4);
  const int exponent = is_extreme ? static_cast<int>(OneOf({-1030, 1020})) : -3;
  for (size_t at = 0; at < weights->data.size(); at += SizeOf(dtype)) {
    const double weight = std::ldexp(static_cast<double>(Between(0, 9)) / 1.3, exponent);
    if (!StoreFromDouble(dtype, weight, weights->data.data() + at)) std::abort();
  }
  spec.weights = {weights->view(), weights};
  if (!Plan::Create(input, spec).ok()) spec.weights.reset();
}

Spec JobGenerator::AdaptiveSpec(const TensorInfo& input) {
  const int rank = static_cast<int>(input.shape.size());
  const int first = static_cast<int>(Between(0, rank - 1));
  const int axes = static_cast<int>(Between(1, std::min(rank - first, 3)));
  Spec spec = AnyReduction();
  spec.axis = first;
  for (int axis = first; axis < first + axes; ++axis) {
    spec.output_size.push_back(Between(1, input.shape[axis] + 1));
  }
  ChooseSumming(input.dtype, spec);
  return spec;
}

Tensor JobGenerator::Elements(const TensorInfo& info) {
  Tensor tensor = Tensor::Allocate(info).value();
  const size_t size = SizeOf(info.dtype);
  const int64_t style = Between(0, 5);
  const int64_t rarity = OneOf({2, 20, 500});
  // Drawing from a palette is quick, and makes ties.
  std::vector<uint64_t> palette(style == 0 ? 3 : 1000);
  for (uint64_t& bits : palette) {
    bits = random_();
    if (!IsFloat(info.dtype)) {
      const uint64_t sign = uint64_t{1} << (8 * size - 1);
      const uint64_t extremes[] = {0, ~uint64_t{0}, sign, sign - 1};
      if (style <= 1) bits = extremes[Between(0, 3)];
      continue;
    }
    double value = std::ldexp(static_cast<double>(Between(-1'000'000, 1'000'000)) / 999'983,
                              static_cast<int>(Between(-20, 12)));
    const double specials[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0};
    if (style == 1 && OneIn(rarity)) value = specials[Between(0, 4)];
    if (style == 2)
      value = OneIn(rarity) ? value : specials[rarity == 2 ? Between(3, 4) : Between(1, 2)];
    if (style == 3) value = std::abs(value);
    if (style == 5 && OneIn(rarity)) {
      const double signs[] = {1, 1, -1};
      value =
          signs[Between(0, 2)] * LargestFinite(info.dtype) / static_cast<double>(OneOf({1, 3, 40}));
      if (OneIn(100)) value = specials[Between(0, 2)];
    }
    if (!StoreFromDouble(info.dtype, value, reinterpret_cast<std::byte*>(&bits))) std::abort();
  }
  for (size_t i = 0; i < tensor.data.size(); i += size) {
    std::memcpy(tensor.data.data() + i, &palette[random_() % palette.size()], size);
  }
  return tensor;
}

GuardedBytes::GuardedBytes(size_t size, int64_t gap) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t inside = (size + std::abs(gap) + page) / page * page;
  void* pages = mmap(nullptr, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) std::abort();
  mapping_ = {static_cast<std::byte*>(pages), inside + 2 * page};
  if (mprotect(mapping_.data() + page, inside, PROT_READ | PROT_WRITE) != 0) std::abort();
  bytes_ = mapping_.subspan(gap < 0 ? page : page + inside - gap - size, size);
}

GuardedBytes::~GuardedBytes() { munmap(mapping_.data(), mapping_.size()); }

}  // namespace adaptpool::testing
