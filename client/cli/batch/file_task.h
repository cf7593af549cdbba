#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_FILE_TASK_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_FILE_TASK_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/pool.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/settings.h"
#include "client/cli/disk/file.h"
#include "client/cli/formats/tensor_file.h"

namespace adaptpool::cli {

// A member that is to be pooled.
struct TensorTask {
  TensorInfo info() const { return {*member->dtype, member->shape}; }

  const Member* member = nullptr;
  int64_t output_bytes = 0;
  // The memory that it takes to stream the member, apart from its outputs.
  int64_t working_bytes = 0;
  // One per spec, once it is pooled.
  std::vector<Result> results;
};

// One input file, from opening it to publishing its outputs. The caller does the pooling between.
class FileTask {
 public:
  // Reads the headers and checks the specs against them. Both arguments must outlive the task.
  static absl::StatusOr<FileTask> Open(const FileJob& job, const PoolSettings& settings);

  const FileJob& job() const { return *job_; }
  std::span<TensorTask> tensors() { return tensors_; }
  const std::vector<std::string>& notes() const { return notes_; }

  // The elements as the engine takes them.
  absl::StatusOr<std::unique_ptr<ByteSource>> Elements(const TensorTask& tensor) const;

  // Says which member `status` is about, if the file has several.
  absl::Status About(const TensorTask& tensor, const absl::Status& status) const;

  // These need all results. `index` is a position among the job's outputs.
  absl::Status WriteOutput(size_t index, ByteStore& to);
  // Such as "x.npy -> y.npy: float32 [1,64,8,9] -> [1,64,5,7]".
  std::string Describe() const;

 private:
  FileTask(const FileJob& job, const PoolSettings& settings) : job_(&job), settings_(&settings) {}

  absl::Status AddTensor(const Member& member);
  std::vector<OutputMember> ArchiveMembers() const;

  const FileJob* job_;
  const PoolSettings* settings_;
  std::unique_ptr<File> file_;
  std::unique_ptr<TensorFile> contents_;
  std::vector<TensorTask> tensors_;
  std::vector<std::string> notes_;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_FILE_TASK_H_
