#include "client/cli/flags/spec_flags.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "adaptpool/status_macros.h"
#include "client/cli/console.h"
#include "client/cli/disk/file.h"
#include "formats/row_major.h"

namespace adaptpool::cli {
namespace {

// Sets the reduction, and gives the number of axes that the name has, or 0.
absl::StatusOr<int> ParseOperator(const std::string& text, Spec& spec) {
  const std::string name = absl::AsciiStrToLower(text);
  for (const auto& [reduction, prefix] : kReductionNames) {
    spec.reduction = reduction;
    for (int axes = 0; axes <= kMaxPooledAxes; ++axes) {
      if (name == (axes == 0 ? prefix : absl::StrCat(prefix, axes, "d"))) return axes;
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--op is '", text, "', but must be ", FindSpecField("reduction")->help,
                   ", with or without 1d, 2d or 3d", ReductionAdvice(text)));
}

// What the engine would let pass, or could not put in the flags' terms.
absl::Status CheckFlagsAgree(const SpecFlags& flags) {
  const bool fixed = flags.has("kernel");
  const bool lengths = flags.has_or_names_member("lengths");
  const int kinds = flags.has("output_size") + fixed + flags.factors.has_value() +
                    flags.has("spans") + flags.has_or_names_member("offsets");
  const std::pair<bool, const char*> conflicts[] = {
      {kinds == 0,
       "--size is required, or --kernel for a fixed pool, or --factors, --spans or --offsets"},
      {kinds > 1,
       "--size, --kernel, --factors, --spans and --offsets are kinds of window; give one"},
      {(flags.has("stride") || flags.has("padding") || flags.has("count_padding")) && !fixed,
       "--stride, --padding and --[no-]count-padding need --kernel"},
      {(flags.has("dilation") || flags.has("ceil_mode")) && !fixed,
       "--dilation and --ceil-mode need --kernel"},
      {(lengths || flags.has("regions")) && !flags.has("output_size"),
       "--lengths, --lengths-tensor and --regions need --size"},
      {flags.side_members.contains("lengths") && flags.has("regions"),
       "--lengths-tensor and --regions are both set; give one"},
      {flags.has("spatial_scale") && !flags.has("regions"), "--spatial-scale needs --regions"},
      {flags.has("index_dtype") && !flags.has("return_indices"), "--index-dtype needs --indices"},
  };
  for (const auto& [applies, message] : conflicts) {
    if (applies) return absl::InvalidArgumentError(message);
  }
  for (const auto& [field, member] : flags.side_members) {
    if (!flags.has(field)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--", field, " and --", field, "-tensor are both set; give one"));
  }
  return absl::OkStatus();
}

// Gives the spec the windows that one level of a pyramid has in the input.
absl::Status SetLevel(const SpecFlags& flags, size_t level, int axes, Spec& spec) {
  if (PoolsLevelBefore(spec) &&
      (flags.has_or_names_member("mask") || spec.return_counts || spec.min_count > 0)) {
    return absl::InvalidArgumentError(
        "--factors makes each level of a mode or median from the one before, so it takes no mask, "
        "--return-counts or --min-count; leave cells out by --ignore");
  }
  ADAPTPOOL_RETURN_IF_ERROR(
      FindSpecField("kernel")->Parse("--factors", *flags.factors, axes, spec));
  if (CountPooledAxes(spec) > kMaxPooledAxes || std::ranges::min(spec.kernel) < 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--factors is '", *flags.factors, "', but must have 1 to 3 entries, each at least 1"));
  }
  spec.ceil_mode = true;
  constexpr double kLongestKernel = 0x1p40;  // No axis is longer, so more would give the same.
  for (int64_t& kernel : spec.kernel) {
    kernel = std::llround(std::min(std::pow(kernel, level + 1), kLongestKernel));
  }
  return absl::OkStatus();
}

// The spec of one --size or level, or of none. Its spans are empty lists, one for each axis.
absl::StatusOr<Spec> ParseSpec(const SpecFlags& flags, size_t level) {
  Spec spec;
  ADAPTPOOL_ASSIGN_OR_RETURN(int axes, ParseOperator(flags.fields.at("reduction").front(), spec));
  for (const SpecField& field : SpecFields()) {
    if (!flags.has(field.name) || field.is_tensor() || field.has_type<Reduction>()) continue;
    const std::vector<std::string>& texts = flags.fields.at(field.name);
    ADAPTPOOL_RETURN_IF_ERROR(
        field.Parse(FlagOf(field), texts[std::min(level, texts.size() - 1)], axes, spec));
    // If --op did not say, the kernel does, which comes before the stride and its like.
    if (axes == 0) axes = CountPooledAxes(spec);
  }
  if (flags.factors) ADAPTPOOL_RETURN_IF_ERROR(SetLevel(flags, level, axes, spec));
  const std::string given = flags.has("spans") ? "spans" : "offsets";
  spec.spans.resize(flags.has(given) ? flags.fields.at(given).size()
                                     : flags.side_members.count(given));
  if (axes != 0 && axes != CountPooledAxes(spec)) {
    return absl::InvalidArgumentError(absl::StrCat("--", given, " needs a file for each of the ",
                                                   axes, " pooled axes, but has ",
                                                   spec.spans.size()));
  }
  return spec;
}

// Has the engine judge `spec` on the most accommodating input: one item, just long enough.
absl::Status CheckWithoutInput(const SpecFlags& flags, Spec spec) {
  TensorInfo input{spec.output_dtype.value_or(DType::kFloat32), {1, 0}};
  for (size_t i = 0; i < spec.kernel.size(); ++i) {
    const int64_t dilation = spec.dilation.empty() ? 1 : spec.dilation[i];
    int64_t reach = 0;
    if (flags.factors || __builtin_mul_overflow(spec.kernel[i] - 1, dilation, &reach)) reach = 0;
    input.shape.push_back(std::clamp<int64_t>(reach, 0, INT64_MAX - 1) + 1);
  }
  // A sum that has not chosen its windows needs sizes that divide.
  for (const int64_t size : spec.output_size) input.shape.push_back(std::max<int64_t>(size, 1));
  input.shape.insert(input.shape.end(), spec.spans.size(), 1);
  spec.axis.reset();
  if (flags.has_or_names_member("lengths")) spec.lengths = std::vector<int64_t>{0};
  if (flags.has("regions")) spec.regions = std::vector<Region>(1);
  const float one = 1;
  if (flags.has("weights")) {
    spec.weights = {{{DType::kFloat32, std::vector<int64_t>(CountPooledAxes(spec), 1)},
                     std::as_bytes(std::span(&one, 1))}};
  }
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

absl::Status LoadOnlyMember(const SpecField& field, const std::string& path,
                            std::span<Spec> specs) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<DiskFile> file, DiskFile::OpenForReading(path));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<TensorFile> contents,
                             OpenTensorFile(*file, nullptr));
  if (contents->members().size() != 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", Counted(std::ssize(contents->members()), "member"), ", but must hold one"));
  }
  return LoadSpecField(field, contents->members().front(), specs);
}

// The engine's message starts with the field at fault, and may name others.
absl::Status InTermsOfFlags(const absl::Status& error) {
  std::string message(error.message());
  std::map<std::string, std::string> terms = {{"channels_last", "--channels-last"},
                                              {"count_padding=true", "--count-padding"},
                                              {"count_padding=false", "--no-count-padding"},
                                              {" windows=", " --windows "}};
  for (const SpecField& field : SpecFields()) {
    // Further on in a message, a word such as "axis" or "kernel" is plain English.
    if (FlagOf(field) != absl::StrCat("--", field.name)) {
      terms[field.name] = FlagOf(field);
    } else if (message.starts_with(field.name)) {
      message.insert(0, "--");
    }
  }
  return {error.code(), absl::StrReplaceAll(message, terms)};
}

}  // namespace

std::string FlagOf(const SpecField& field) {
  return "--" + absl::StrReplaceAll(field.name, {{"reduction", "op"},
                                                 {"output_size", "size"},
                                                 {"return_indices", "indices"},
                                                 {"_", "-"}});
}

absl::StatusOr<std::vector<Spec>> SpecsFromFlags(const SpecFlags& flags) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckFlagsAgree(flags));
  std::vector<Spec> specs(flags.has("output_size") ? flags.fields.at("output_size").size()
                                                   : flags.levels);
  for (size_t level = 0; Spec& spec : specs) {
    ADAPTPOOL_ASSIGN_OR_RETURN(spec, ParseSpec(flags, level++));
    ADAPTPOOL_RETURN_IF_ERROR(CheckWithoutInput(flags, spec));
    if (flags.channels_last) ADAPTPOOL_RETURN_IF_ERROR(InTermsOfFlags(SetChannelsLast(spec)));
    if (flags.has_or_names_member("offsets") && !spec.axis) spec.axis = 0;
  }
  return specs;
}

std::vector<std::string> SpecFiles(const SpecFlags& flags) {
  std::vector<std::string> files;
  for (const auto& [name, paths] : flags.fields) {
    if (FindSpecField(name)->is_tensor()) files.insert(files.end(), paths.begin(), paths.end());
  }
  return files;
}

void ClearStandIns(const SpecField& field, std::span<Spec> specs) {
  if (!field.is_tensor_per_axis()) return;
  for (Spec& spec : specs) spec.spans.clear();
}

absl::Status LoadSpecFiles(const SpecFlags& flags, std::span<Spec> specs) {
  for (const auto& [name, paths] : flags.fields) {
    const SpecField& field = *FindSpecField(name);
    if (!field.is_tensor()) continue;
    ClearStandIns(field, specs);
    for (const std::string& path : paths) {
      ADAPTPOOL_RETURN_IF_ERROR(
          InContext(absl::StrCat(FlagOf(field), " ", path), LoadOnlyMember(field, path, specs)));
    }
  }
  return absl::OkStatus();
}

absl::Status LoadSpecField(const SpecField& field, const Member& member, std::span<Spec> specs) {
  ADAPTPOOL_ASSIGN_OR_RETURN(
      Tensor tensor,
      LoadWholeTensor(member, field.is_list() ? kMostListMebibytes : kMostMaskMebibytes));
  const auto owner = std::make_shared<const Tensor>(std::move(tensor));
  for (Spec& spec : specs) ADAPTPOOL_RETURN_IF_ERROR(field.Load({owner->view(), owner}, spec));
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
