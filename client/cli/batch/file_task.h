#ifndef ADAPTPOOL_CLIENT_CLI_BATCH_FILE_TASK_H_
#define ADAPTPOOL_CLIENT_CLI_BATCH_FILE_TASK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/file.h"
#include "adaptpool/pool.h"
#include "client/cli/batch/batch_files.h"
#include "client/cli/batch/settings.h"
#include "client/cli/disk/file.h"
#include "formats/tensor_file.h"

namespace adaptpool::cli {

// A member that is to be pooled.
struct TensorTask {
  TensorInfo info() const { return {*member->dtype, member->shape}; }

  const Member* member = nullptr;
  // Set if a server is to read it for itself.
  std::optional<File> file;
  // For each spec, those of its tensors.
  std::vector<TensorInfo> result_infos;
  int64_t output_bytes = 0;
  // Those of the file's side members, which go with the member to a server.
  int64_t side_bytes = 0;
  // The memory that it takes to stream the member, apart from its outputs.
  int64_t working_bytes = 0;
  // Only for a pyramid, whose specs depend on the member's dtype.
  std::vector<Spec> own_specs;
  // One per spec, once it is pooled.
  std::vector<Result> results;
};

// One input file, from opening it to publishing its outputs. The caller does the pooling between.
class FileTask {
 public:
  // Reads an input's headers, and its side members, and checks the specs against them.
  // `files` and `settings` must outlive the task.
  static absl::StatusOr<FileTask> Open(const BatchFiles& files, size_t index,
                                       const PoolSettings& settings);

  size_t index() const { return index_; }
  const InputFile& input() const { return *input_; }
  const FileJob& job() const { return *job_; }
  // Those to pool the member itself by. Each further result is the one before, pooled by them.
  const std::vector<Spec>& SpecsOf(const TensorTask& tensor) const {
    return tensor.own_specs.empty() ? specs_ : tensor.own_specs;
  }
  std::span<TensorTask> tensors() { return tensors_; }
  std::span<const TensorTask> tensors() const { return tensors_; }
  const std::vector<std::string>& notes() const { return notes_; }

  // A server knows this file as `name`. Sets the `file` of each tensor that it can read.
  void NameTensors(const std::string& name);

  // The elements as the engine takes them.
  absl::StatusOr<std::unique_ptr<ByteSource>> Elements(const TensorTask& tensor) const;

  // Says which member `status` is about, if the file has several.
  absl::Status About(const TensorTask& tensor, const absl::Status& status) const;

  // These need all results. `index` is a position among the job's outputs.
  absl::Status WriteOutput(size_t index, ByteStore& to);
  // Such as "x.npy -> y.npy: float32 [1,64,8,9] -> [1,64,5,7]".
  std::string Describe() const;

 private:
  FileTask(const BatchFiles& files, size_t index, const PoolSettings& settings)
      : index_(index),
        input_(&files.inputs[index]),
        job_(&files.JobOf(index)),
        settings_(&settings),
        specs_(settings.specs) {}

  absl::Status AddTensor(const Member& member, int64_t side_bytes);
  absl::Status InTermsOfMembers(const absl::Status& error) const;
  std::vector<OutputMember> ArchiveMembers() const;

  size_t index_;
  const InputFile* input_;
  const FileJob* job_;
  const PoolSettings* settings_;
  std::vector<Spec> specs_;
  std::unique_ptr<DiskFile> file_;
  std::unique_ptr<TensorFile> contents_;
  std::vector<TensorTask> tensors_;
  std::vector<std::string> notes_;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_BATCH_FILE_TASK_H_
