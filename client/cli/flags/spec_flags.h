// The flags that say how to pool, which `pool` and `bench` share.

#ifndef ADAPTPOOL_CLIENT_CLI_FLAGS_SPEC_FLAGS_H_
#define ADAPTPOOL_CLIENT_CLI_FLAGS_SPEC_FLAGS_H_

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "adaptpool/spec.h"
#include "adaptpool/spec_fields.h"
#include "formats/tensor_file.h"

namespace adaptpool::cli {

// By the name of a spec's field: the member of each archive that gives it, as --mask-tensor names
// one. The records of outputs depend on this order.
using SideMembers = std::map<std::string, std::string, std::greater<>>;

struct SpecFlags {
  bool has(const std::string& field) const { return fields.contains(field); }
  bool has_or_names_member(const std::string& field) const {
    return has(field) || side_members.contains(field);
  }

  // By the name of a spec's field: what its flag was given, each time. For a tensor that is a path.
  std::map<std::string, std::vector<std::string>> fields;
  bool channels_last = false;
  // Only `pool` has these.
  SideMembers side_members;
  std::optional<std::string> factors;
  int levels = 1;
};

// The field's name with dashes, such as "--ceil-mode". The commonest have shorter ones.
std::string FlagOf(const SpecField& field);

// Whether each level of a pyramid is made from the one before, and not from the input.
inline bool PoolsLevelBefore(const Spec& spec) {
  return spec.reduction == Reduction::kMode || spec.reduction == Reduction::kMedian;
}

// One spec per --size or level, or else one, as yet without what files hold. An error is wrong
// usage: no input could make these flags right.
absl::StatusOr<std::vector<Spec>> SpecsFromFlags(const SpecFlags& flags);

// The files that flags such as --mask name.
std::vector<std::string> SpecFiles(const SpecFlags& flags);
// Reads those into each spec.
absl::Status LoadSpecFiles(const SpecFlags& flags, std::span<Spec> specs);

// Until their tensors are read, empty lists stand in for spans. This comes before the first of
// them.
void ClearStandIns(const SpecField& field, std::span<Spec> specs);
// Reads one member of a file into that field of each spec.
absl::Status LoadSpecField(const SpecField& field, const Member& member, std::span<Spec> specs);

// As CreatePlans, but an error names the flag at fault instead of the spec's field.
absl::StatusOr<std::vector<Plan>> PlanFlags(const TensorInfo& input, std::span<const Spec> specs);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_FLAGS_SPEC_FLAGS_H_
