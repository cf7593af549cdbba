#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_JOINED_OUTPUT_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_JOINED_OUTPUT_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/file_task.h"
#include "client/cli/batch/report.h"
#include "client/cli/batch/settings.h"
#include "client/cli/disk/output_file.h"

namespace adaptpool::cli {

// The arrays of --stack or --concatenate, and the file that names their rows. Safe across threads.
//
// An input gets its rows from its headers, before it is pooled. So results go straight to their
// places on disk, in any order, and none waits in memory for a slower one.
class JoinedOutput {
 public:
  // The arguments must outlive it.
  JoinedOutput(const BatchFiles& files, const PoolSettings& settings, Report& report)
      : files_(files), job_(files.jobs.front()), settings_(settings), report_(report) {}

  // To be called for each input, even one that did not open. It gets its rows as soon as all
  // earlier ones have theirs, or is reported: for the task's error, or for results unlike the
  // first's.
  void Place(size_t index, const absl::StatusOr<FileTask>& task);

  // Waits until the task has its rows, and writes its results unless the batch has failed. An error
  // is the output's.
  absl::Status Write(const FileTask& task);

  // Once all are written: completes the files, and gives them their names. Returns a line such as
  // "3 files -> all.npy, all.names.txt: float32 [3,512,1,1]".
  absl::StatusOr<std::string> Publish();

 private:
  // Arrays by their members' names; or for a .npy output, by their paths' suffixes.
  using Shapes = std::map<std::string, TensorInfo>;

  struct Array {
    std::unique_ptr<OutputFile> output;
    int64_t preamble_bytes = 0;
  };

  std::vector<std::string> ArrayNames(const TensorTask& tensor) const;
  absl::StatusOr<Shapes> ShapesOf(const FileTask& task) const;
  absl::Status PlaceNext(const Shapes& shapes);
  std::string Describe(const Shapes& shapes) const;

  absl::Status WriteRows(const std::string& name, size_t index, const Tensor& result);
  absl::Status WriteNames(ByteStore& to) const;
  absl::StatusOr<std::unique_ptr<OutputFile>> Complete(const OutputPath& output);

  const BatchFiles& files_;
  const FileJob& job_;
  const PoolSettings& settings_;
  Report& report_;

  std::mutex mutex_;
  std::condition_variable placed_;
  // The inputs that were opened before an earlier one.
  std::map<size_t, absl::StatusOr<Shapes>> unplaced_;
  // Where the rows of each placed input begin, and then where the last one's end.
  std::vector<int64_t> row_starts_ = {0};
  // The first input that was placed, and its results. All others are held to them.
  std::string first_input_;
  Shapes first_shapes_;
  // The arrays so far, and a .npy file for each. An archive is made from those at the end.
  Shapes joined_shapes_;
  std::map<std::string, Array> arrays_;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_JOINED_OUTPUT_H_
