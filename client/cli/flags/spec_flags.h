// The flags that say how to pool, which `pool` and `bench` share.

#ifndef ADAPTPOOL_CLIENT_CLI_FLAGS_SPEC_FLAGS_H_
#define ADAPTPOOL_CLIENT_CLI_FLAGS_SPEC_FLAGS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "adaptpool/spec.h"
#include "client/cli/formats/tensor_file.h"

namespace adaptpool::cli {

struct SpecFlags {
  std::string op;
  std::vector<std::string> sizes;
  std::optional<std::string> kernel;
  std::optional<std::string> stride;
  std::optional<std::string> padding;
  std::optional<bool> count_padding;
  std::optional<std::string> dilation;
  bool ceil_mode = false;
  bool indices = false;
  std::optional<std::string> index_dtype;
  std::optional<int> axis;
  bool channels_last = false;
  std::optional<std::string> lengths;
  std::optional<std::string> regions;
  std::optional<double> spatial_scale;
  std::optional<std::string> mask;
  std::optional<std::string> ignore;
  // Only `pool` has these.
  std::optional<std::string> mask_tensor;
  std::optional<std::string> lengths_tensor;
};

// One spec per --size, or one for --kernel, as yet without what files hold. An error is wrong
// usage: no input could make these flags right.
absl::StatusOr<std::vector<Spec>> SpecsFromFlags(const SpecFlags& flags);

// Reads the files of --lengths, --regions and --mask into each spec.
absl::Status LoadSpecFiles(const SpecFlags& flags, std::span<Spec> specs);

// Read one member of a file into each spec.
absl::Status LoadMask(const Member& member, std::span<Spec> specs);
absl::Status LoadLengths(const Member& member, std::span<Spec> specs);

// As CreatePlans, but an error names the flag at fault instead of the spec's field.
absl::StatusOr<std::vector<Plan>> PlanFlags(const TensorInfo& input, std::span<const Spec> specs);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_FLAGS_SPEC_FLAGS_H_
