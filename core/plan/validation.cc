#include "core/plan/validation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::internal {
namespace {

std::string Entries(size_t count) {
  return absl::StrCat(count, count == 1 ? " entry" : " entries");
}
std::string Axes(int64_t count) { return absl::StrCat(count, count == 1 ? " axis" : " axes"); }

absl::Status CheckReduction(const Spec& spec) {
  if (spec.reduction > Reduction::kMedian) {
    return Invalid("reduction is ", static_cast<int>(spec.reduction),
                   "; expected max, min, avg, sum, mode or median");
  }
  if (spec.return_indices && (Adds(spec.reduction) || Selects(spec.reduction))) {
    return Invalid("return_indices is set, but ",
                   kReductionNames[static_cast<int>(spec.reduction)].second,
                   " has no indices; use max or min, or unset it");
  }
  if (spec.index_dtype != DType::kInt64 && spec.index_dtype != DType::kInt32) {
    return Invalid("index_dtype is ", DTypeName(spec.index_dtype), "; expected int64 or int32");
  }
  if (spec.min_count < 0)
    return Invalid("min_count is ", spec.min_count, "; it must be at least 0");
  return absl::OkStatus();
}

std::array<std::pair<const char*, std::span<const int64_t>>, 3> ListsOfFixedPool(const Spec& spec) {
  return {{{"stride", spec.stride}, {"padding", spec.padding}, {"dilation", spec.dilation}}};
}

// A spec has one kind of window, and only the fields that go with it.
absl::Status CheckKindOfWindow(const Spec& spec) {
  if (spec.lengths && spec.regions) return Invalid("lengths and regions are both set; use one");
  if (!spec.regions && spec.spatial_scale != 1) {
    return Invalid("spatial_scale is ", spec.spatial_scale, ", but it needs regions");
  }
  if (!spec.spans.empty()) {
    for (const auto& [field, is_set] : {std::pair("output_size", !spec.output_size.empty()),
                                        {"kernel", !spec.kernel.empty()},
                                        {"lengths", spec.lengths.has_value()},
                                        {"regions", spec.regions.has_value()}}) {
      if (is_set) return Invalid("spans and ", field, " are both set; use one");
    }
  }
  if (spec.kernel.empty()) {
    for (const auto& [field, entries] : ListsOfFixedPool(spec)) {
      if (!entries.empty())
        return Invalid(field, " is ", FormatShape(entries), ", but it needs a kernel");
    }
    if (spec.ceil_mode) return Invalid("ceil_mode is set, but it needs a kernel");
    if (spec.count_padding == true) return Invalid("count_padding is set, but it needs a kernel");
    return absl::OkStatus();
  }
  if (!spec.output_size.empty()) {
    return Invalid("output_size is ", FormatShape(spec.output_size), " and kernel is ",
                   FormatShape(spec.kernel), "; set only one of them");
  }
  if (spec.lengths || spec.regions) {
    return Invalid(spec.lengths ? "lengths" : "regions", " is set, and kernel is ",
                   FormatShape(spec.kernel), "; use output_size in place of kernel");
  }
  return absl::OkStatus();
}

absl::StatusOr<PooledAxes> ResolveAxes(const TensorInfo& input, const Spec& spec) {
  const char* field = WindowField(spec);
  const size_t entries = spec.output_size.size() + spec.kernel.size() + spec.spans.size();
  ADAPTPOOL_RETURN_IF_ERROR(CheckAxisCount(field, entries));
  const int rank = static_cast<int>(input.shape.size());
  const int count = static_cast<int>(entries);
  if (count > rank) {
    return Invalid(field, " has ", Entries(entries), ", but the input ", FormatShape(input.shape),
                   " has only ", Axes(rank));
  }
  const int axis = spec.axis.value_or(-count);
  const int first = axis < 0 ? axis + rank : axis;
  if (first < 0 || first > rank - count) {
    return Invalid("axis is ", axis, ", but to pool ", Axes(count), " of the input ",
                   FormatShape(input.shape), " it must be from 0 to ", rank - count, ", or from ",
                   -rank, " to ", -count);
  }
  for (int i = first; i < first + count; ++i) {
    if (input.shape[i] == 0) {
      return Invalid("input.shape is ", FormatShape(input.shape), ", but axis ", i,
                     " is pooled and so must not be empty");
    }
  }
  return PooledAxes{first, count};
}

absl::Status CheckFixedPool(std::span<const int64_t> lengths, const Spec& spec) {
  for (const auto& [field, entries] : ListsOfFixedPool(spec)) {
    if (entries.empty() || entries.size() == spec.kernel.size()) continue;
    return Invalid(field, " has ", Entries(entries.size()), ", but kernel has ",
                   spec.kernel.size());
  }
  for (size_t i = 0; i < spec.kernel.size(); ++i) {
    const FixedAxis pool = FixedAxisOf(spec, i);
    for (const auto& [field, value] :
         {std::pair("kernel", pool.kernel), {"stride", pool.stride}, {"dilation", pool.dilation}}) {
      if (value < 1) return Invalid(field, "[", i, "] is ", value, "; it must be at least 1");
    }
    const int64_t padding = pool.padding;
    const bool dilated = pool.span() != pool.kernel;
    if (dilated && pool.span() == INT64_MAX) {
      return Invalid("dilation[", i, "] is ", pool.dilation,
                     ", so a window's span overflows 64 bits");
    }
    if (padding < 0 || padding > pool.span() / 2) {
      return Invalid("padding[", i, "] is ", padding, "; it must be from 0 to ", pool.span() / 2,
                     dilated ? ", half of the dilated kernel " : ", half of the kernel ",
                     pool.span());
    }
    if (pool.Outputs(lengths[i]) == 0) {
      return Invalid("kernel[", i, "] is ", pool.kernel,
                     dilated ? absl::StrCat(" and spans ", pool.span()) : "",
                     ", but the padded input is only ", lengths[i] + 2 * padding, " long");
    }
    if (padding > 0 && spec.reduction == Reduction::kAvg && !spec.count_padding.has_value()) {
      return Invalid("padding is ", FormatShape(spec.padding), ", so avg needs a choice: ",
                     "count_padding=true divides by the whole kernel, as PyTorch does by default; ",
                     "count_padding=false by the input's cells alone, as ONNX and Keras do");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSpans(std::span<const int64_t> lengths, const Spec& spec) {
  for (size_t axis = 0; axis < spec.spans.size(); ++axis) {
    for (size_t i = 0; const auto [start, end] : spec.spans[axis]) {
      if (start < 0 || start > end || end > lengths[axis]) {
        return Invalid("spans[", axis, "][", i, "] is (", start, ", ", end,
                       "); it must have 0 <= start <= end <= ", lengths[axis],
                       ", the length of that axis");
      }
      ++i;
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLengths(const TensorInfo& input, const Spec& spec,
                          const std::vector<int64_t>& lengths, PooledAxes axes) {
  if (axes.first == 0) {
    return Invalid("lengths is set, but axis 0 of the input ", FormatShape(input.shape),
                   " is pooled; it must be the batch");
  }
  if (std::ssize(lengths) != input.shape[0]) {
    return Invalid("lengths has ", Entries(lengths.size()), ", but the input ",
                   FormatShape(input.shape), " needs ", input.shape[0], ", one per item of axis 0");
  }
  if (spec.output_size[0] == kKeepSize) {
    return Invalid("output_size[0] is none (-1), but with lengths that axis needs a size");
  }
  const int64_t padded = input.shape[axes.first];
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] < 0 || lengths[i] > padded) {
      return Invalid("lengths[", i, "] is ", lengths[i], "; it must be from 0 to ", padded,
                     ", the length of axis ", axes.first);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRegionsApply(const TensorInfo& input, const Spec& spec, PooledAxes axes) {
  if (axes.count != 2 || std::ranges::count(spec.output_size, kKeepSize) > 0) {
    return Invalid("output_size is ", FormatShape(spec.output_size),
                   ", but regions need 2 sizes, neither of them none (-1)");
  }
  if (input.shape.size() != 4 || axes.first == 0) {
    return Invalid("regions need an input [N,C,H,W] or, channels last, [N,H,W,C]; this one is ",
                   FormatShape(input.shape), ", pooled from axis ", axes.first);
  }
  if (!std::isfinite(spec.spatial_scale)) {
    return Invalid("spatial_scale is ", spec.spatial_scale, "; it must be finite");
  }
  return absl::OkStatus();
}

absl::Status CheckIndicesFit(std::span<const int64_t> lengths, const Spec& spec) {
  if (!spec.return_indices || spec.index_dtype != DType::kInt32) return absl::OkStatus();
  int64_t plane = 1;
  for (const int64_t length : lengths) plane *= length;
  if (plane - 1 <= INT32_MAX) return absl::OkStatus();
  return Invalid("index_dtype is int32, but the pooled axes ", FormatShape(lengths), " have ",
                 plane, " cells; use int64");
}

}  // namespace

FixedAxis FixedAxisOf(const Spec& spec, size_t axis) {
  const auto entry = [&](const std::vector<int64_t>& list, int64_t otherwise) {
    return list.empty() ? otherwise : list[axis];
  };
  return {.kernel = spec.kernel[axis],
          .stride = entry(spec.stride, spec.kernel[axis]),
          .padding = entry(spec.padding, 0),
          .dilation = entry(spec.dilation, 1),
          .ceil_mode = spec.ceil_mode,
          .count_padding = spec.count_padding == true};
}

const char* WindowField(const Spec& spec) {
  if (!spec.spans.empty()) return "spans";
  return spec.kernel.empty() ? "output_size" : "kernel";
}

absl::Status CheckAxisCount(const char* field, size_t entries) {
  if (entries >= 1 && entries <= kMaxPooledAxes) return absl::OkStatus();
  return Invalid(field, " has ", Entries(entries), "; expected 1 to ", kMaxPooledAxes,
                 ", one per pooled axis");
}

absl::Status CheckOutputSizes(std::span<const int64_t> output_size) {
  for (size_t i = 0; i < output_size.size(); ++i) {
    if (output_size[i] < kKeepSize) {
      return Invalid("output_size[", i, "] is ", output_size[i],
                     "; it must be at least 0, or none (-1) to keep the axis's length");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<PooledAxes> ValidateSpec(const TensorInfo& input, const Spec& spec) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckReduction(spec));
  ADAPTPOOL_RETURN_IF_ERROR(CheckKindOfWindow(spec));
  ADAPTPOOL_ASSIGN_OR_RETURN(const PooledAxes axes, ResolveAxes(input, spec));
  const auto lengths = std::span(input.shape).subspan(axes.first, axes.count);
  ADAPTPOOL_RETURN_IF_ERROR(CheckOutputSizes(spec.output_size));
  ADAPTPOOL_RETURN_IF_ERROR(CheckFixedPool(lengths, spec));
  ADAPTPOOL_RETURN_IF_ERROR(CheckSpans(lengths, spec));
  ADAPTPOOL_RETURN_IF_ERROR(CheckIndicesFit(lengths, spec));
  if (spec.lengths) ADAPTPOOL_RETURN_IF_ERROR(CheckLengths(input, spec, *spec.lengths, axes));
  if (spec.regions) ADAPTPOOL_RETURN_IF_ERROR(CheckRegionsApply(input, spec, axes));
  return axes;
}

}  // namespace adaptpool::internal
