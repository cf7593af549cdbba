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
#include "formats/tensor_file.h"

namespace adaptpool::cli {

struct OutputPath {
  std::string path;
  std::string suffix;  // What sets it apart from the job's `output`, such as ".0.indices".
  std::optional<PathStatus> found;  // What lay there before the run.
};

// All that is kept for each input of a joined batch, which may have millions.
struct InputFile {
  std::string path;
  int64_t size = 0;
  const Format* format = nullptr;
};

// The outputs of one input, or those of a whole joined batch.
struct FileJob {
  // Text that changes whenever an input does.
  std::string input_identity;

  // The path that the outputs are named after, and its format.
  std::string output;
  const Format* format = nullptr;
  // An archive has one. Otherwise each spec's values, then each spec's indices, and so on.
  // The names of a joined batch come last.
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
  // Files that look like such parts. Since no record shows that they are, they are only renamed.
  std::vector<std::string> set_aside;
};

struct BatchFiles {
  const FileJob& JobOf(size_t input) const { return jobs[joined ? 0 : input]; }

  std::vector<InputFile> inputs;
  // One for each input, or if `joined` one for all.
  std::vector<FileJob> jobs;
  bool joined = false;
  // Inputs that cannot be read. Each message starts with the path.
  std::vector<absl::Status> failures;
  std::vector<std::string> notes;
  // Entries of input folders that are no tensor files, or are excluded.
  int64_t passed_over = 0;
  bool into_folder = false;
  // Whether a file is replaced only if the record shows that the command wrote it.
  bool guarded = false;
  // Whether the outputs go into an OutputRecord.
  bool recorded = false;
  // The files that the batch reads or replaces.
  std::set<FileId> files_in_use;
  // The folders that outputs go to. Empty if one input goes to one file.
  std::set<std::string> output_folders;
  // Why nothing at all can be written, which is better said once than for each file.
  absl::Status writable;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_BATCH_FILES_H_
