// Finds a batch's files and names its outputs, before any work is done.

#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_SURVEY_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_SURVEY_H_

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/batch/settings.h"
#include "client/cli/formats/tensor_file.h"

namespace adaptpool::cli {

struct FileJob {
  std::string input;
  int64_t input_bytes = 0;
  const Format* format = nullptr;

  // An archive has one output and no `indices`. Otherwise there is one of each per spec, and
  // `indices` is empty unless they are asked for.
  std::vector<std::string> outputs;
  std::vector<std::string> indices;
  // Whether all of those files exist.
  bool outputs_exist = false;
  // Indices that an earlier run wrote beside an output which is now replaced without any.
  std::vector<std::string> stale_indices;
};

struct Survey {
  std::vector<FileJob> jobs;
  // Inputs that cannot be read. Each message starts with the path.
  std::vector<absl::Status> failures;
  std::vector<std::string> notes;
  // Entries of input folders that are no tensor files.
  int64_t passed_over = 0;
  // The existing folders that outputs go to. Empty if the output is one file.
  std::set<std::string> output_folders;
  // Why nothing at all can be written, which is better said once than for each file.
  absl::Status writable;
};

// `inputs` are files and folders, and `also_read` other files that must not be overwritten. An
// error is wrong usage: an output that would overwrite an input or another output, or that cannot
// be one.
absl::StatusOr<Survey> SurveyInputs(std::span<const std::string> inputs,
                                    std::span<const std::string> also_read,
                                    const std::string& output, const PoolSettings& settings);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_SURVEY_H_
