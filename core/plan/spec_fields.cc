#include "adaptpool/spec_fields.h"

#include <algorithm>
#include <cmath>
#include <concepts>
#include <limits>
#include <string>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {
namespace {

constexpr const char* kPooling = "Pooling";
constexpr const char* kFixedPools = "Fixed pools";
constexpr const char* kMeans = "Means and sums";
constexpr const char* kLeftOut = "Cells to leave out";
constexpr const char* kGivenWindows = "Lengths, regions and spans";

constexpr SpecField kSpecFields[] = {
    {"reduction", &Spec::reduction, kPooling, "max, min, avg, sum, mode or median"},
    {"output_size", &Spec::output_size, kPooling, "The output size: 7, 5,7, 5x7 or none,7"},
    {"axis", &Spec::axis, kPooling,
     "The first pooled axis [default: pool the last axes, or with offsets the first]"},
    {"return_indices", &Spec::return_indices, kPooling,
     "Also give the position of each max or min"},
    {"index_dtype", &Spec::index_dtype, kPooling,
     "The indices' type: int64, the default, or int32"},
    {"return_counts", &Spec::return_counts, kPooling,
     "Also give the number of cells that each window kept"},

    {"kernel", &Spec::kernel, kFixedPools, "The window, in place of an output size"},
    {"stride", &Spec::stride, kFixedPools, "The step [default: the kernel]"},
    {"padding", &Spec::padding, kFixedPools, "Cells added at both ends [default: 0]"},
    {"count_padding", &Spec::count_padding, kFixedPools,
     "Whether avg counts the padding: PyTorch does, ONNX and Keras do not"},
    {"dilation", &Spec::dilation, kFixedPools, "The step inside a window [default: 1]"},
    {"ceil_mode", &Spec::ceil_mode, kFixedPools, "Keep a last window that overhangs the input"},

    {"output_dtype", &Spec::output_dtype, kMeans,
     "The output's type: any float, or for an avg of integers their own"},
    {"windows", &Spec::windows, kMeans,
     "overlap, as in PyTorch and avg's default, or area, which shares the cells on an edge"},
    {"weights", &Spec::weights, kMeans, "A float for each cell, in which any axis may be 1"},

    {"mask", &Spec::mask, kLeftOut, "The cells where this bool or integer tensor is 0"},
    {"ignore", &Spec::ignore, kLeftOut, "The cells equal to this, such as -9999 or nan"},
    {"min_count", &Spec::min_count, kLeftOut, "All of a window that keeps fewer cells than this"},

    {"lengths", &Spec::lengths, kGivenWindows, "The valid length of each item of a padded batch"},
    {"regions", &Spec::regions, kGivenWindows, "Boxes to pool: rows of (batch, x1, y1, x2, y2)"},
    {"spatial_scale", &Spec::spatial_scale, kGivenWindows,
     "Multiplies the boxes' corners [default: 1]"},
    {"spans", &Spec::spans, kGivenWindows, "The windows of one pooled axis: rows of (start, end)"},
    {"offsets", &Spec::spans, kGivenWindows, "The K+1 edges of K segments of one pooled axis",
     /*holds_offsets=*/true},
};

// A whole number of up to 64 bits that is written out is exact. Any other is read as a double.
std::optional<long double> ParseExactNumber(std::string text) {
  absl::StripAsciiWhitespace(&text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  double number = 0;
  const auto [end, error] = absl::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;

  const size_t point = std::min(text.find_first_not_of("-0123456789"), text.size());
  const bool written_out = text.find_first_not_of(".0", point) == std::string::npos;
  if (!written_out || std::abs(number) < 0x1p53) return number;
  text.resize(point);
  if (int64_t whole = 0; absl::SimpleAtoi(text, &whole)) return whole;
  if (uint64_t whole = 0; absl::SimpleAtoi(text, &whole)) return whole;
  // Rounded, -2^63 - 1 would stand for an int64.
  if (number == -0x1p63) return std::nullopt;
  return number;
}

template <std::integral Integer>
bool ParseInteger(const std::string& text, Integer& value) {
  const std::optional<long double> number = ParseExactNumber(text);
  if (!number || *number != std::trunc(*number) || *number < std::numeric_limits<Integer>::min() ||
      *number > std::numeric_limits<Integer>::max()) {
    return false;
  }
  value = static_cast<Integer>(*number);
  return true;
}

// One value as it was typed, which can be read as any type.
struct TypedValue {
  absl::Status MustBe(std::string_view expected) const {
    return absl::InvalidArgumentError(
        absl::StrCat(label, " is '", text, "', but must be ", expected));
  }

  absl::Status ReadName(const auto& names, std::string_view expected, auto& value) const {
    for (const auto& [named, name] : names) {
      if (absl::AsciiStrToLower(text) != name) continue;
      value = named;
      return absl::OkStatus();
    }
    return MustBe(expected);
  }

  absl::Status Read(Reduction& value) const {
    return ReadName(kReductionNames,
                    absl::StrCat(FindSpecField("reduction")->help, ReductionAdvice(text)), value);
  }

  absl::Status Read(WindowRule& value) const {
    return ReadName(kWindowRuleNames, "overlap or area", value);
  }

  absl::Status Read(DType& value) const {
    const std::optional<DType> dtype = ParseDType(absl::AsciiStrToLower(text));
    if (!dtype) return MustBe("a dtype, such as int32");
    value = *dtype;
    return absl::OkStatus();
  }

  absl::Status Read(bool& value) const {
    return absl::SimpleAtob(text, &value) ? absl::OkStatus() : MustBe("true or false");
  }

  absl::Status Read(std::signed_integral auto& value) const {
    return ParseInteger(text, value) ? absl::OkStatus() : MustBe("a whole number");
  }

  template <std::floating_point Float>
  absl::Status Read(Float& value) const {
    const std::optional<long double> number = ParseExactNumber(text);
    if (!number) return MustBe("a number that a double or a 64-bit integer holds, NaN or Infinity");
    value = static_cast<Float>(*number);
    return absl::OkStatus();
  }

  absl::Status Read(std::vector<int64_t>& sizes) const {
    ADAPTPOOL_ASSIGN_OR_RETURN(sizes, ParseSizes(label, text, may_keep));
    if (axes == 0 || std::ssize(sizes) == axes) return absl::OkStatus();
    if (sizes.size() > 1) {
      return absl::InvalidArgumentError(absl::StrCat(label, " has ", sizes.size(), " entries, but ",
                                                     axes, axes == 1 ? " axis is" : " axes are",
                                                     " pooled"));
    }
    sizes.resize(axes, int64_t{sizes.front()});
    return absl::OkStatus();
  }

  template <typename Scalar>
    requires std::is_scalar_v<Scalar>
  absl::Status Read(std::optional<Scalar>& value) const {
    return Read(value.emplace());
  }

  std::string label;
  std::string text;
  int axes = 0;
  bool may_keep = false;
};

absl::Status LoadTensor(const Mask& given, std::optional<Mask>& mask) {
  mask = given;
  return absl::OkStatus();
}

absl::Status LoadTensor(const Mask& given, std::optional<Weights>& weights) {
  weights = {given.tensor, given.owner};
  return absl::OkStatus();
}

absl::Status LoadTensor(const Mask& given, std::optional<std::vector<int64_t>>& lengths) {
  ADAPTPOOL_ASSIGN_OR_RETURN(lengths, LengthsFromTensor(given.tensor));
  return absl::OkStatus();
}

absl::Status LoadTensor(const Mask& given, std::optional<std::vector<Region>>& regions) {
  ADAPTPOOL_ASSIGN_OR_RETURN(regions, RegionsFromTensor(given.tensor));
  return absl::OkStatus();
}

absl::Status LoadTensor(const Mask& given, std::vector<std::vector<Window>>& spans) {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Window> windows, SpansFromTensor(given.tensor));
  spans.push_back(std::move(windows));
  return absl::OkStatus();
}

template <typename Type>
concept LoadedFromTensor = requires(const Mask& given, Type& value) { LoadTensor(given, value); };

}  // namespace

const char* ReductionAdvice(std::string_view name) {
  const bool asks_for_mean = absl::StrContains(absl::AsciiStrToLower(std::string(name)), "mean");
  return asks_for_mean ? "; for a mean, write avg" : "";
}

bool SpecField::is_tensor() const {
  return std::visit([]<typename Type>(Type Spec::*) { return LoadedFromTensor<Type>; }, member);
}

absl::Status SpecField::Parse(std::string_view label, std::string_view text, int axes,
                              Spec& spec) const {
  const TypedValue typed = {std::string(label), std::string(text), axes,
                            member == Member(&Spec::output_size)};
  return std::visit(
      [&]<typename Type>(Type Spec::* field) {
        if constexpr (LoadedFromTensor<Type>) {
          return typed.MustBe("a tensor");
        } else {
          return typed.Read(spec.*field);
        }
      },
      member);
}

absl::Status SpecField::Load(const Mask& tensor, Spec& spec) const {
  if (holds_offsets) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.spans.emplace_back(), SpansFromOffsets(tensor.tensor));
    return absl::OkStatus();
  }
  return std::visit(
      [&]<typename Type>(Type Spec::* field) {
        if constexpr (LoadedFromTensor<Type>) {
          return LoadTensor(tensor, spec.*field);
        } else {
          return absl::InvalidArgumentError(absl::StrCat(name, " must not be a tensor"));
        }
      },
      member);
}

std::span<const SpecField> SpecFields() { return kSpecFields; }

const SpecField* FindSpecField(std::string_view name) {
  const SpecField* found = std::ranges::find(kSpecFields, name, &SpecField::name);
  return found == std::end(kSpecFields) ? nullptr : found;
}

int CountPooledAxes(const Spec& spec) {
  return static_cast<int>(
      std::max({spec.output_size.size(), spec.kernel.size(), spec.spans.size()}));
}

absl::Status SetChannelsLast(Spec& spec) {
  if (spec.axis) {
    return absl::InvalidArgumentError("axis and channels_last both pick axes; give one");
  }
  spec.axis = -(CountPooledAxes(spec) + 1);
  return absl::OkStatus();
}

absl::Status CheckOffsetsFit(const TensorInfo& input, const Spec& spec) {
  int64_t axis = spec.axis.value_or(-CountPooledAxes(spec));
  if (axis < 0) axis += std::ssize(input.shape);
  // The plan's own error is the better one for axes that the input lacks.
  if (axis < 0 || axis + std::ssize(spec.spans) > std::ssize(input.shape)) return absl::OkStatus();
  for (const std::vector<Window>& spans : spec.spans) {
    const int64_t length = input.shape[axis];
    const auto outside = std::ranges::upper_bound(spans, length, {}, &Window::end);
    if (outside != spans.end()) {
      return absl::InvalidArgumentError(absl::StrCat("offsets[", outside - spans.begin() + 1,
                                                     "] is ", outside->end, "; it must be at most ",
                                                     length, ", the length of axis ", axis));
    }
    ++axis;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> ParseSizes(std::string_view label, std::string_view text,
                                                bool may_keep) {
  const TypedValue typed = {std::string(label), std::string(text)};
  std::string list = absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed.text));
  if ((list.starts_with('(') && list.ends_with(')')) ||
      (list.starts_with('[') && list.ends_with(']'))) {
    list = list.substr(1, list.size() - 2);
    absl::StripAsciiWhitespace(&list);
    if (list.ends_with(',')) list.pop_back();  // Python's tuple of one.
  }
  absl::StrReplaceAll({{"x", ","}, {"\u00d7", ","}}, &list);
  std::vector<std::string> words = absl::StrSplit(list, ',');
  if (words.size() == 1) words = absl::StrSplit(list, ' ', absl::SkipEmpty());

  std::vector<int64_t> sizes;
  bool valid = !words.empty();
  for (std::string& word : words) {
    absl::StripAsciiWhitespace(&word);
    int64_t& size = sizes.emplace_back(kKeepSize);
    valid &= (word == "none" || word == "null" || ParseInteger(word, size)) &&
             size >= (may_keep ? kKeepSize : 0);
  }
  if (valid) return sizes;
  return typed.MustBe(may_keep ? "whole numbers that are not negative, or none to keep an axis, "
                                 "such as 5,7 or none,7"
                               : "whole numbers that are not negative, such as 3 or 5,7");
}

}  // namespace adaptpool
