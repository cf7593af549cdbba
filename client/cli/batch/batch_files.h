// What a batch reads and writes, as it is settled before any work.

#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_BATCH_FILES_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_BATCH_FILES_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/disk/file.h"
#include "client/cli/disk/output_file.h"
#include "client/cli/formats/tensor_file.h"

namespace adaptpool::cli {

struct OutputPath {
  std::string path;
  std::string suffix;  // What sets it apart from the job's `output`, such as ".0.indices".
  std::optional<PathStatus> found;  // What lay there before the run.
};

struct FileJob {
  std::string input;
  PathStatus input_status;
  const Format* format = nullptr;

  // The path that the outputs are named after.
  std::string output;
  // An archive has one. Otherwise each spec's values, and then each spec's indices if asked for.
  std::vector<OutputPath> outputs;
  Readers readers;
  // Whether only what was `found` may be replaced.
  bool guarded = false;

  // As in a RecordEntry.
  std::string input_from_output;
  std::string origin;
  // Whether the job is skipped, as its whole result is there.
  bool done = false;
  // Parts of an earlier result that the new one lacks, and that go when it comes.
  std::vector<OutputPath> outdated;
};

struct BatchFiles {
  std::vector<FileJob> jobs;
  // Inputs that cannot be read. Each message starts with the path.
  std::vector<absl::Status> failures;
  std::vector<std::string> notes;
  // Entries of input folders that are no tensor files.
  int64_t passed_over = 0;
  bool into_folder = false;
  // Whether the outputs go into an OutputRecord.
  bool recorded = false;
  // The files that the batch reads or replaces.
  std::set<FileId> files_in_use;
  // The folders that outputs go to. Empty if the output is one file.
  std::set<std::string> output_folders;
  // Why nothing at all can be written, which is better said once than for each file.
  absl::Status writable;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_BATCH_FILES_H_
