#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "client/cli/batch/file_discovery.h"
#include "client/cli/batch/old_outputs.h"
#include "client/cli/batch/run_batch.h"
#include "client/cli/commands/commands.h"

namespace adaptpool::cli {
namespace {

// All that can be settled from the flags and the names of files.
struct PreparedPool {
  PoolSettings settings;
  std::unique_ptr<Backend> backend;
  BatchFiles files;
};

absl::StatusOr<PreparedPool> PreparePool(const PoolFlags& flags) {
  PreparedPool pool{.settings = {.tensors = {flags.tensors.begin(), flags.tensors.end()},
                                 .side_members = flags.spec.side_members,
                                 .offsets = flags.spec.has_or_names_member("offsets"),
                                 .pyramid = flags.spec.factors.has_value(),
                                 .excluded = flags.excluded,
                                 .bfloat16 = flags.dtype.has_value(),
                                 .skip_existing = flags.skip_existing,
                                 .overwrite = flags.overwrite,
                                 .sync = !flags.no_sync}};
  ADAPTPOOL_ASSIGN_OR_RETURN(pool.settings.specs, SpecsFromFlags(flags.spec));
  if (flags.output.empty()) return absl::InvalidArgumentError("-o is empty");
  if (flags.stack && flags.concatenate) {
    return absl::InvalidArgumentError("--stack and --concatenate are two ways to join; give one");
  }
  if (flags.stack) pool.settings.joining = Joining::kStack;
  if (flags.concatenate) pool.settings.joining = Joining::kConcatenate;
  for (const auto& [field, name] : flags.spec.side_members) {
    if (!pool.settings.tensors.contains(name)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--tensor ", Quoted(name), " is the ", field, ", and so is not pooled"));
  }

  std::error_code ignored;
  if ((flags.spec.has("lengths") || flags.spec.has("regions")) &&
      (flags.inputs.size() > 1 || std::filesystem::is_directory(flags.inputs.front(), ignored))) {
    return absl::InvalidArgumentError(
        "--lengths and --regions take one input file; --lengths-tensor takes each archive's own");
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(pool.backend, BackendFromFlags(flags.server, flags.threads));
  ADAPTPOOL_ASSIGN_OR_RETURN(
      pool.files, DiscoverFiles(flags.inputs, SpecFiles(flags.spec), flags.output, pool.settings));
  const auto has_name = [&](const InputFile& input) {
    return pool.backend->NameInSource(input.path).has_value();
  };
  if (!flags.server.sources.empty() && std::ranges::none_of(pool.files.inputs, has_name)) {
    pool.files.notes.emplace_back("no input lies in a folder of --source, so all are sent whole");
  }
  return pool;
}

}  // namespace

ExitStatus RunPool(const PoolFlags& flags) {
  absl::StatusOr<PreparedPool> pool = PreparePool(flags);
  if (!pool.ok()) return Fail(kExitUsage, pool.status());
  const absl::Status loaded = LoadSpecFiles(flags.spec, pool->settings.specs);
  if (!loaded.ok()) return Fail(kExitFailed, loaded);
  const absl::Status judged = JudgeOldOutputs(pool->settings, pool->files);
  if (!judged.ok()) return Fail(kExitUsage, judged);
  return RunBatch(pool->files, pool->settings, *pool->backend);
}

}  // namespace adaptpool::cli
