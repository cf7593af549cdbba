#include "client/cli/batch/worker.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "client/cli/batch/file_task.h"
#include "client/cli/batch/output_group.h"
#include "client/cli/console.h"

namespace adaptpool::cli {
namespace {

// A tensor that takes no more than this with its outputs is read whole; a larger one is streamed.
constexpr int64_t kSmallTensorBytes = int64_t{2} << 20;
// Each file that waits for a call stays open, and a process may have as few as 1,024.
constexpr size_t kMostWaitingFiles = 64;
constexpr size_t kMostQueuedTensors = 1024;
// Finished outputs do not wait for their names while a file larger than this is pooled.
constexpr int64_t kLongJobBytes = int64_t{64} << 20;

// A byte that the server reads takes no memory here. It counts for this fraction of one, so that
// calls stay short enough to be shared out evenly, and to be repeated.
constexpr int64_t kNamedBytesPerByte = 16;

int64_t BytesInAndOut(const TensorTask& tensor) {
  return tensor.member->data->size() / (tensor.file ? kNamedBytesPerByte : 1) + tensor.side_bytes +
         tensor.output_bytes;
}

// The client cannot check the reply for a file, whose shape it is not told.
absl::Status CheckAsPlanned(const TensorTask& tensor, std::span<const Result> results) {
  std::vector<TensorInfo> infos;
  for (const Result& result : results) {
    for (const Tensor* part : TensorsOf(result)) infos.push_back(part->info);
  }
  if (infos == tensor.result_infos) return absl::OkStatus();
  return absl::FailedPreconditionError("the server's copy differs: it has another dtype or shape");
}

class Worker {
 public:
  explicit Worker(Batch& batch)
      : batch_(batch), written_(batch.files.recorded, batch.settings.sync, batch.report) {}

  void Run() {
    while (!batch_.stopped) {
      const size_t index = batch_.next_input++;
      if (index >= batch_.files.inputs.size()) break;
      Take(index);
    }
    FinishWaitingFiles();
    written_.Publish();
  }

 private:
  struct OpenFile {
    FileTask task;
    absl::Status status;
    int64_t reported_bytes = 0;
  };

  // A small tensor, in memory until the next PoolBatch, or one of any size that the server reads.
  struct QueuedTensor {
    OpenFile* file;
    TensorTask* tensor;
    Buffer elements;
  };

  void Take(size_t index) {
    const InputFile& input = batch_.files.inputs[index];
    if (batch_.files.JobOf(index).done) return batch_.report.Skipped(input);
    absl::StatusOr<FileTask> task = FileTask::Open(batch_.files, index, batch_.settings);
    if (batch_.joined) {
      batch_.joined->Place(index, task);
    } else if (!task.ok()) {
      batch_.report.Failed(input, task.status());
    }
    // After a failure nothing is joined, and headers are read only to name all that are at fault.
    if (!task.ok() || (batch_.joined && !batch_.report.AllIsWell())) {
      return batch_.report.Advance(input.size);
    }

    if (const auto name = batch_.backend.NameInSource(input.path)) task->NameTensors(*name);

    int64_t bytes = 0;
    int64_t output_bytes = 0;
    int64_t working_bytes = 0;
    for (const TensorTask& tensor : task->tensors()) {
      bytes = std::min(bytes + BytesInAndOut(tensor), kSmallTensorBytes + 1);
      output_bytes += tensor.output_bytes;
      working_bytes = std::max(working_bytes, tensor.working_bytes);
    }
    std::optional<MemoryBudget::Reservation> reservation;
    if (bytes > kSmallTensorBytes) {
      FinishWaitingFiles();
      if (input.size > kLongJobBytes) written_.Publish();
      reservation.emplace(batch_.budget, output_bytes + working_bytes);
    }
    Start(waiting_.emplace_back(OpenFile{*std::move(task)}));
    waiting_bytes_ += bytes;
    if (reservation || waiting_bytes_ >= batch_.backend.batch_bytes() ||
        waiting_.size() >= kMostWaitingFiles) {
      FinishWaitingFiles();
    }
  }

  // Streams the file's large tensors, and queues its small ones.
  void Start(OpenFile& file) {
    int64_t queued_bytes = 0;
    for (TensorTask& tensor : file.task.tensors()) {
      if (!tensor.file && BytesInAndOut(tensor) > kSmallTensorBytes) {
        Settle(file, tensor, PoolByStream(file, tensor));
      } else {
        file.status.Update(file.task.About(tensor, Queue(file, tensor)));
        queued_bytes += BytesInAndOut(tensor);
      }
      if (queued_bytes > batch_.backend.batch_bytes() || queue_.size() >= kMostQueuedTensors) {
        PoolQueue();
        queued_bytes = 0;
      }
      if (!file.status.ok()) return;
    }
  }

  BatchOutcome PoolByStream(OpenFile& file, const TensorTask& tensor) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> elements,
                               file.task.Elements(tensor));
    const auto read = [&](int64_t offset, std::span<std::byte> out) {
      ReportProgress(file, std::ssize(out));
      return elements->Read(offset, out);
    };
    return batch_.backend.PoolFrom({tensor.info(), read}, file.task.SpecsOf(tensor), LogName(file));
  }

  absl::Status Queue(OpenFile& file, TensorTask& tensor) {
    if (tensor.file) {
      queue_.push_back({&file, &tensor, {}});
      return absl::OkStatus();
    }
    ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<ByteSource> elements,
                               file.task.Elements(tensor));
    ADAPTPOOL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(elements->size()));
    ADAPTPOOL_RETURN_IF_ERROR(elements->Read(0, buffer.span()));
    ReportProgress(file, elements->size());
    queue_.push_back({&file, &tensor, std::move(buffer)});
    return absl::OkStatus();
  }

  void PoolQueue() {
    if (queue_.empty()) return;
    std::vector<BatchJob> jobs;
    jobs.reserve(queue_.size());
    for (const auto& [file, tensor, elements] : queue_) {
      jobs.push_back({{tensor->info(), elements.span()},
                      file->task.SpecsOf(*tensor),
                      LogName(*file),
                      tensor->file});
    }
    absl::StatusOr<std::vector<BatchOutcome>> outcomes =
        batch_.stopped ? absl::UnavailableError("") : batch_.backend.PoolBatch(jobs);
    for (size_t i = 0; i < queue_.size(); ++i) {
      const auto& [file, tensor, elements] = queue_[i];
      BatchOutcome outcome = outcomes.ok() ? std::move((*outcomes)[i]) : outcomes.status();
      if (tensor->file && absl::IsResourceExhausted(outcome.status())) {
        // As a tensor it can go in parts, and its Fortran order is undone here.
        outcome = PoolByStream(*file, *tensor);
      }
      Settle(*file, *tensor, std::move(outcome));
    }
    queue_.clear();
  }

  // Adds the levels of a pyramid that are made from the one before, and only then checks them all.
  BatchOutcome CompleteResults(const OpenFile& file, const TensorTask& tensor,
                               std::vector<Result> levels) {
    while (levels.size() < batch_.settings.specs.size()) {
      const TensorView last = levels.back().output.view();
      const auto read = [&](int64_t offset, std::span<std::byte> out) {
        std::ranges::copy(last.data.subspan(offset, out.size()), out.begin());
        return absl::OkStatus();
      };
      ADAPTPOOL_ASSIGN_OR_RETURN(
          std::vector<Result> next,
          batch_.backend.PoolFrom({last.info, read}, file.task.SpecsOf(tensor), LogName(file)));
      levels.push_back(std::move(next.front()));
    }
    if (tensor.file) ADAPTPOOL_RETURN_IF_ERROR(CheckAsPlanned(tensor, levels));
    return levels;
  }

  void Settle(OpenFile& file, TensorTask& tensor, BatchOutcome outcome) {
    if (outcome.ok()) outcome = CompleteResults(file, tensor, *std::move(outcome));
    if (outcome.ok()) {
      tensor.results = *std::move(outcome);
      return;
    }
    if (absl::IsUnavailable(outcome.status())) Stop(outcome.status());
    file.status.Update(file.task.About(tensor, outcome.status()));
  }

  void Stop(const absl::Status& why) {
    batch_.report.Stopped(std::string(why.message()));
    batch_.stopped = true;
  }

  void FinishWaitingFiles() {
    PoolQueue();
    for (OpenFile& file : waiting_) {
      // The file is not at fault, and the server has been reported once for all of them.
      if (absl::IsUnavailable(file.status)) continue;
      const InputFile& input = file.task.input();
      ReportProgress(file, input.size);
      if (!file.status.ok()) {
        batch_.report.Failed(input, file.status);
      } else if (!batch_.joined) {
        written_.Add(file.task);
      } else if (const absl::Status status = batch_.joined->Write(file.task); status.ok()) {
        batch_.report.Pooled(input, "", file.task.notes());
      } else {
        Stop(status);
      }
    }
    waiting_.clear();
    waiting_bytes_ = 0;
  }

  // Retries and compressed members read more than the file has.
  void ReportProgress(OpenFile& file, int64_t bytes) {
    bytes = std::min(bytes, file.task.input().size - file.reported_bytes);
    file.reported_bytes += bytes;
    batch_.report.Advance(bytes);
  }

  // A request's name must be UTF-8, which a path need not be.
  static std::string LogName(const OpenFile& file) { return Printable(file.task.input().path); }

  Batch& batch_;
  OutputGroup written_;
  std::deque<OpenFile> waiting_;
  int64_t waiting_bytes_ = 0;
  std::vector<QueuedTensor> queue_;
};

}  // namespace

void WorkOn(Batch& batch) { Worker(batch).Run(); }

}  // namespace adaptpool::cli
