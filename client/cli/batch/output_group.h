#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_OUTPUT_GROUP_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_OUTPUT_GROUP_H_

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/file_task.h"
#include "client/cli/batch/report.h"
#include "client/cli/disk/output_file.h"
#include "client/cli/disk/output_record.h"

namespace adaptpool::cli {

// The record's line for one of the job's outputs, which has been written to `content`.
absl::StatusOr<RecordEntry> RecordEntryOf(const FileJob& job, const OutputPath& output,
                                          ByteSource& content);

// Puts the job's new files in the place of its old result, and adds a note for each part of that
// which has no successor.
absl::Status NameOutputs(const FileJob& job, std::span<const std::unique_ptr<OutputFile>> files,
                         std::vector<std::string>& notes);

// Outputs that are written, and wait for their names so that one wait for the disk serves them all.
// For one thread.
class OutputGroup {
 public:
  OutputGroup(bool recorded, bool sync, Report& report)
      : recorded_(recorded), sync_(sync), report_(report) {}

  // Writes a task's results, and publishes the group if that makes it due.
  void Add(FileTask& task);

  // Makes the files durable, records them, names them and reports their jobs, in that order.
  void Publish();

 private:
  using Clock = std::chrono::steady_clock;

  struct WrittenJob {
    const InputFile* input;
    const FileJob* job;
    std::string line;
    std::vector<std::string> notes;
    std::vector<std::unique_ptr<OutputFile>> files;
    std::vector<RecordEntry> entries;
    absl::Status status;
  };

  absl::Status Write(FileTask& task, WrittenJob& written) const;
  void PublishIn(const std::string& folder, std::span<WrittenJob* const> jobs) const;

  const bool recorded_;
  const bool sync_;
  Report& report_;
  std::vector<WrittenJob> jobs_;
  size_t open_files_ = 0;
  Clock::time_point due_;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_OUTPUT_GROUP_H_
