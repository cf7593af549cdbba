#include "client/cli/flags/spec_flags.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "adaptpool/status_macros.h"
#include "client/cli/console.h"
#include "client/cli/disk/file.h"
#include "client/cli/flags/value_parsing.h"
#include "client/cli/formats/row_major.h"

namespace adaptpool::cli {
namespace {

struct Operator {
  Reduction reduction;
  size_t axes;  // 0 if its name does not say.
};

absl::StatusOr<Operator> ParseOperator(const std::string& text) {
  const std::string name = absl::AsciiStrToLower(text);
  for (const auto& [prefix, reduction] : {std::pair{"max", Reduction::kMax},
                                          {"min", Reduction::kMin},
                                          {"avg", Reduction::kAvg},
                                          {"sum", Reduction::kSum}}) {
    if (name == prefix) return Operator{reduction, 0};
    for (size_t axes = 1; axes <= kMaxPooledAxes; ++axes) {
      if (name == absl::StrCat(prefix, axes, "d")) return Operator{reduction, axes};
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "--op is '", text, "', but must be max, min, avg or sum, with or without 1d, 2d or 3d"));
}

// Lets one number stand for all of `axes`, unless that is 0.
absl::StatusOr<std::vector<int64_t>> ForEachAxis(const char* flag,
                                                 absl::StatusOr<std::vector<int64_t>> numbers,
                                                 size_t axes) {
  if (!numbers.ok() || axes == 0 || numbers->size() == axes) return numbers;
  if (numbers->size() == 1) return std::vector<int64_t>(axes, numbers->front());
  return absl::InvalidArgumentError(absl::StrCat(flag, " has ", numbers->size(), " entries, but ",
                                                 axes, axes == 1 ? " axis is" : " axes are",
                                                 " pooled"));
}

absl::Status CheckFlagsAgree(const SpecFlags& flags) {
  const bool fixed = flags.kernel.has_value();
  const std::pair<bool, const char*> conflicts[] = {
      {flags.sizes.empty() && !fixed, "--size is required, or --kernel for a fixed pool"},
      {!flags.sizes.empty() && fixed, "--size and --kernel are two kinds of window; give one"},
      {(flags.stride || flags.padding || flags.count_padding) && !fixed,
       "--stride, --padding and --[no-]count-padding need --kernel"},
      {(flags.dilation || flags.ceil_mode) && !fixed, "--dilation and --ceil-mode need --kernel"},
      {(flags.lengths || flags.regions) && fixed,
       "--lengths and --regions need --size, not --kernel"},
      {flags.lengths && flags.regions, "--lengths and --regions are two kinds of window; give one"},
      {flags.lengths_tensor && fixed, "--lengths-tensor needs --size, not --kernel"},
      {flags.lengths_tensor && (flags.lengths || flags.regions),
       "--lengths-tensor goes with neither --lengths nor --regions"},
      {flags.mask_tensor && flags.mask, "--mask and --mask-tensor are two masks; give one"},
      {flags.spatial_scale && !flags.regions, "--spatial-scale needs --regions"},
      {flags.index_dtype && !flags.indices, "--index-dtype needs --indices"},
      {flags.axis && flags.channels_last, "--axis and --channels-last both pick axes; give one"},
  };
  for (const auto& [applies, message] : conflicts) {
    if (applies) return absl::InvalidArgumentError(message);
  }
  return absl::OkStatus();
}

absl::Status SetFixedWindows(const SpecFlags& flags, size_t axes, Spec& spec) {
  const auto parse = [&](const char* flag, const std::string& text) {
    return ForEachAxis(flag, ParseNumbers(flag, text), axes);
  };
  ADAPTPOOL_ASSIGN_OR_RETURN(spec.kernel, parse("--kernel", *flags.kernel));
  axes = spec.kernel.size();
  if (flags.stride) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.stride, parse("--stride", *flags.stride));
  }
  if (flags.padding) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.padding, parse("--padding", *flags.padding));
  }
  if (flags.dilation) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec.dilation, parse("--dilation", *flags.dilation));
  }
  spec.ceil_mode = flags.ceil_mode;
  return absl::OkStatus();
}

// Has the engine judge `spec` on the most accommodating input: one item, just long enough.
absl::Status CheckWithoutInput(const SpecFlags& flags, Spec spec) {
  TensorInfo input{.shape = {1, 0}};
  for (size_t i = 0; i < spec.kernel.size(); ++i) {
    const int64_t dilation = spec.dilation.empty() ? 1 : spec.dilation[i];
    int64_t reach = 0;
    if (__builtin_mul_overflow(spec.kernel[i] - 1, dilation, &reach)) reach = 0;
    input.shape.push_back(std::clamp<int64_t>(reach, 0, INT64_MAX - 1) + 1);
  }
  input.shape.insert(input.shape.end(), spec.output_size.size(), 1);
  if (flags.lengths || flags.lengths_tensor) spec.lengths = std::vector<int64_t>{1};
  if (flags.regions) spec.regions = std::vector<Region>(1);
  return PlanFlags(input, {&spec, 1}).status();
}

// These are held whole, and a server gets them in one message.
constexpr int64_t kMostListMebibytes = 64;
constexpr int64_t kMostMaskMebibytes = 1024;

absl::StatusOr<Tensor> LoadWholeTensor(const Member& member, int64_t most_mebibytes) {
  if (!member.dtype || member.opaque) {
    return absl::InvalidArgumentError(absl::StrCat(
        "this is ", member.opaque ? "of an opaque type" : member.kind, ", but must be numbers"));
  }
  if (member.data->size() > most_mebibytes << 20) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", member.data->size(), " bytes, above the limit of ", most_mebibytes, " MiB"));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(
      const std::unique_ptr<ByteSource> elements,
      RowMajorBytes(member, []() -> absl::StatusOr<std::unique_ptr<ByteStore>> {
        return std::make_unique<MemoryStore>();
      }));
  ADAPTPOOL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate({*member.dtype, member.shape}));
  ADAPTPOOL_RETURN_IF_ERROR(elements->Read(0, tensor.data.span()));
  return tensor;
}

absl::Status LoadRegions(const Member& member, std::span<Spec> specs) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const Tensor tensor, LoadWholeTensor(member, kMostListMebibytes));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Region> regions, RegionsFromTensor(tensor.view()));
  for (Spec& spec : specs) spec.regions = regions;
  return absl::OkStatus();
}

using LoadMember = absl::Status (*)(const Member&, std::span<Spec>);

absl::Status LoadOnlyMember(const std::string& path, LoadMember load, std::span<Spec> specs) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, File::OpenForReading(path));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<TensorFile> contents,
                             OpenTensorFile(*file, nullptr));
  if (contents->members().size() != 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", Counted(std::ssize(contents->members()), "member"), ", but must hold one"));
  }
  return load(contents->members().front(), specs);
}

// The engine's message starts with the field at fault, and may name others.
absl::Status InTermsOfFlags(const absl::Status& error) {
  std::string message(error.message());
  for (const char* field : {"axis", "kernel", "stride", "padding", "dilation", "lengths", "regions",
                            "mask", "ignore"}) {
    if (message.starts_with(field)) message.insert(0, "--");
  }
  return {error.code(), absl::StrReplaceAll(message, {{"output_size", "--size"},
                                                      {"reduction", "--op"},
                                                      {"return_indices", "--indices"},
                                                      {"index_dtype", "--index-dtype"},
                                                      {"ceil_mode", "--ceil-mode"},
                                                      {"count_padding=true", "--count-padding"},
                                                      {"count_padding=false", "--no-count-padding"},
                                                      {"spatial_scale", "--spatial-scale"}})};
}

}  // namespace

absl::StatusOr<std::vector<Spec>> SpecsFromFlags(const SpecFlags& flags) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const Operator op, ParseOperator(flags.op));
  ADAPTPOOL_RETURN_IF_ERROR(CheckFlagsAgree(flags));
  Spec shared{.reduction = op.reduction,
              .return_indices = flags.indices,
              .count_padding = flags.count_padding,
              .spatial_scale = flags.spatial_scale.value_or(1)};
  if (flags.index_dtype == "int32") shared.index_dtype = DType::kInt32;

  std::vector<Spec> specs;
  if (flags.kernel) {
    ADAPTPOOL_RETURN_IF_ERROR(SetFixedWindows(flags, op.axes, specs.emplace_back(shared)));
  }
  for (const std::string& size : flags.sizes) {
    ADAPTPOOL_ASSIGN_OR_RETURN(specs.emplace_back(shared).output_size,
                               ForEachAxis("--size", ParseSizes("--size", size), op.axes));
  }
  for (Spec& spec : specs) {
    ADAPTPOOL_RETURN_IF_ERROR(CheckWithoutInput(flags, spec));
    const auto axes = static_cast<int>(spec.output_size.size() + spec.kernel.size());
    if (flags.ignore) {
      ADAPTPOOL_ASSIGN_OR_RETURN(spec.ignore, ParseExactNumber("--ignore", *flags.ignore));
    }
    spec.axis = flags.channels_last ? -(axes + 1) : flags.axis;
  }
  return specs;
}

absl::Status LoadSpecFiles(const SpecFlags& flags, std::span<Spec> specs) {
  const auto load = [&](const char* flag, const std::optional<std::string>& path, LoadMember how) {
    return path ? InContext(absl::StrCat(flag, " ", *path), LoadOnlyMember(*path, how, specs))
                : absl::OkStatus();
  };
  ADAPTPOOL_RETURN_IF_ERROR(load("--mask", flags.mask, LoadMask));
  ADAPTPOOL_RETURN_IF_ERROR(load("--lengths", flags.lengths, LoadLengths));
  return load("--regions", flags.regions, LoadRegions);
}

absl::Status LoadMask(const Member& member, std::span<Spec> specs) {
  ADAPTPOOL_ASSIGN_OR_RETURN(Tensor tensor, LoadWholeTensor(member, kMostMaskMebibytes));
  const auto owner = std::make_shared<const Tensor>(std::move(tensor));
  for (Spec& spec : specs) spec.mask = Mask{owner->view(), owner};
  return absl::OkStatus();
}

absl::Status LoadLengths(const Member& member, std::span<Spec> specs) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const Tensor tensor, LoadWholeTensor(member, kMostListMebibytes));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<int64_t> lengths, LengthsFromTensor(tensor.view()));
  for (Spec& spec : specs) spec.lengths = lengths;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Plan>> PlanFlags(const TensorInfo& input, std::span<const Spec> specs) {
  std::vector<Plan> plans;
  for (const Spec& spec : specs) {
    absl::StatusOr<Plan> plan = Plan::Create(input, spec);
    if (!plan.ok()) return InTermsOfFlags(plan.status());
    plans.push_back(*std::move(plan));
  }
  return plans;
}

}  // namespace adaptpool::cli
