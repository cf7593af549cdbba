// A spec's fields by name, for a front end that gets them as flags, parameters or keywords. It
// needs no list of its own: it reads a field from text or from a tensor, or visits `member` by
// type.

#ifndef ADAPTPOOL_SPEC_FIELDS_H_
#define ADAPTPOOL_SPEC_FIELDS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/dtype.h"
#include "adaptpool/spec.h"

namespace adaptpool {

// In the order of their values.
inline constexpr std::pair<Reduction, const char*> kReductionNames[] = {
    {Reduction::kMax, "max"}, {Reduction::kMin, "min"},   {Reduction::kAvg, "avg"},
    {Reduction::kSum, "sum"}, {Reduction::kMode, "mode"}, {Reduction::kMedian, "median"},
};

// What to add to the refusal of a name that has no reduction in it. It is usually empty.
const char* ReductionAdvice(std::string_view name);

inline constexpr std::pair<WindowRule, const char*> kWindowRuleNames[] = {
    {WindowRule::kOverlap, "overlap"},
    {WindowRule::kArea, "area"},
};

struct SpecField {
  template <typename... Types>
  using MemberOfType = std::variant<Types Spec::*...>;
  using Member =
      MemberOfType<Reduction, DType, std::optional<DType>, std::optional<WindowRule>, bool,
                   std::optional<bool>, int64_t, std::optional<int>, double,
                   std::optional<long double>,
                   std::vector<int64_t>,  // A size for each pooled axis.
                   // The rest are given as tensors.
                   std::optional<std::vector<int64_t>>, std::optional<std::vector<Region>>,
                   std::optional<Mask>, std::optional<Weights>, std::vector<std::vector<Window>>>;

  template <typename Type>
  bool has_type() const {
    return std::holds_alternative<Type Spec::*>(member);
  }
  bool is_tensor() const;
  // Whether that tensor is read into a list, which takes at least 8 bytes for each of its elements.
  bool is_list() const {
    return is_tensor() && !has_type<std::optional<Mask>>() && !has_type<std::optional<Weights>>();
  }
  // Whether it takes a tensor for each pooled axis, and not just one.
  bool is_tensor_per_axis() const { return has_type<std::vector<std::vector<Window>>>(); }

  // Sets a field that is no tensor. A list of sizes must have `axes` entries, or one for them all;
  // if `axes` is 0 it may have any number. An error calls the field `label`.
  absl::Status Parse(std::string_view label, std::string_view text, int axes, Spec& spec) const;

  // Sets a field that is a tensor, or adds its next axis. Only a mask and weights go on using the
  // tensor's bytes and their owner. An error starts with the field's name.
  absl::Status Load(const Mask& tensor, Spec& spec) const;

  const char* name;  // As in `Spec` and on the wire, unless it `holds_offsets`.
  Member member;
  const char* topic;  // A heading for it and its like, in a list of the fields.
  const char* help;
  // It is another way to give spans: the K + 1 edges of K windows that follow each other.
  bool holds_offsets = false;
};

std::span<const SpecField> SpecFields();

// Null if there is none.
const SpecField* FindSpecField(std::string_view name);

// The number of axes that a valid spec pools.
int CountPooledAxes(const Spec& spec);

// What `channels_last` means: sets `axis`, so that the axes before the last one are pooled. The
// spec must have its windows already, and no `axis`.
absl::Status SetChannelsLast(Spec& spec);

// For a spec whose spans came as offsets. Names one that leaves its axis, where a plan would name
// the span.
absl::Status CheckOffsetsFit(const TensorInfo& input, const Spec& spec);

// One or more whole numbers: 5,7 or 5x7 or "(5, 7)" or "[5.0 7.0]". With `may_keep`, an entry may
// also be none, null or -1, which give kKeepSize. An error calls the text `label`.
absl::StatusOr<std::vector<int64_t>> ParseSizes(std::string_view label, std::string_view text,
                                                bool may_keep = false);

}  // namespace adaptpool

#endif  // ADAPTPOOL_SPEC_FIELDS_H_
