#ifndef ADAPTPOOL_SERVER_JOBS_JOB_H_
#define ADAPTPOOL_SERVER_JOBS_JOB_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "adaptpool/file.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "adaptpool/stream.h"
#include "server/admission/admission.h"

namespace adaptpool::server {

// The pooling that one call asks for, in the engine's types. Every front end takes this path:
//
//   inputs that have arrived:   Add() for each, Reserve(), Run()
//   one that is still to come:  Add(), OpenStream(), Append()..., FinishStream()
//   with files among them:      Add() or AddFile() for each, Call::ReadFiles(), Run()
//
// It then encodes the reply from plans() and outputs(). One thread at a time may use a job.
class Job {
 public:
  // An input's bytes, wherever the transport put them.
  using Pieces = std::span<const std::span<const std::byte>>;
  // The bytes that a reply takes beside the outputs, if it is no mere view of them.
  using CopiedBytes = int64_t (*)(std::span<const Plan>);

  // `admission`, and what `options` points to, must outlive the job.
  Job(Admission& admission, const RunOptions& options, int64_t max_reply_bytes = INT64_MAX)
      : admission_(admission), options_(options), max_reply_bytes_(max_reply_bytes) {}

  // Plans the next item and holds it to the limits. After an error the job is as it was before.
  // `data` is borrowed until Run.
  absl::Status Add(const TensorInfo& input, std::span<const Spec> specs, Pieces data = {},
                   CopiedBytes copied_bytes = nullptr);

  // An input that the server reads for itself.
  struct FileInput {
    File file;
    std::vector<Spec> specs;
    CopiedBytes copied_bytes = nullptr;
    // If set, what else the front end asks of each spec, once the file's header has been read.
    std::function<absl::Status(const TensorInfo&, const Spec&)> check = nullptr;
  };

  // Makes a file the next item. If it fails, it does so alone, and status() then says why.
  void AddFile(FileInput input);
  bool has_files() const { return has_files_; }

  // For Call::ReadFiles: the items that are files, and what becomes of each. Once the job is
  // reserved, one file after another comes in chunks, of which even an empty file has one.
  std::vector<std::pair<size_t, File>> files() const;
  absl::Status PlanFile(size_t item, const TensorInfo& input);
  absl::Status PoolChunk(size_t item, int64_t offset, std::span<const std::byte> chunk);
  // What reading them takes is working memory, which Reserve holds to the budget.
  void SetReaderBytes(int64_t bytes) { reader_bytes_ = bytes; }
  void Fail(size_t item, absl::Status status) { items_[item].status = std::move(status); }

  // The outputs lie in one run of this many bytes: each plan's tensors in their order, each
  // padded to a cache line, so that two threads never write to the same one.
  int64_t padded_output_bytes() const;
  // Puts that run at the start of `memory`, which is borrowed, instead of allocating it.
  void WriteTo(std::span<std::byte> memory) { output_memory_ = memory; }

  // Takes the job's share of the budget, which includes the masks and lists, and `input_bytes` for
  // what else the caller holds. `upload` is that of Admission::ReserveUpload, if that came first.
  absl::Status Reserve(int64_t input_bytes, int64_t upload = 0);
  absl::Status Run();

  // The job starts, by calling `admit` and then reserving, only once its header and its input have
  // come to kOpeningBytes, or the input has ended. Until then it keeps a copy of the input.
  absl::Status OpenStream(int64_t header_bytes, std::function<absl::Status()> admit);
  // Does that admitting and reserving now, if a chunk that has yet to be appended would.
  absl::Status AdmitStream(int64_t arrived_bytes);
  bool stream_has_started() const { return !admit_; }
  absl::Status Append(Pieces chunk);
  absl::Status FinishStream();

  // Roughly the elements that Run takes, and those of a stream's step with `chunk_bytes` of input.
  int64_t work() const;
  int64_t WorkOfStep(int64_t chunk_bytes, size_t item = 0) const;

  // Items are numbered as they were added, leaving out those that Add refused. One whose status is
  // an error has no result.
  const absl::Status& status(size_t item) const { return items_[item].status; }
  std::span<const Plan> plans(size_t item) const;
  std::span<const OutputBuffers> outputs(size_t item) const;

  // Keeps the outputs, and the share of the budget that pays for them, beyond the job. A reply that
  // points into them holds this, so the budget is free when the bytes really are.
  std::shared_ptr<const void> outputs_owner() const { return outputs_; }
  int64_t reserved_bytes() const { return outputs_->reservation.amount(); }
  // Of a stream's whole input.
  int64_t stream_bytes() const { return stream_bytes_; }

 private:
  struct Item {
    Pieces data;
    size_t first_plan = 0;
    size_t plan_count = 0;
    int64_t input_bytes = 0;
    int64_t work = 0;
    std::unique_ptr<const FileInput> file;
    absl::Status status;
  };

  struct Outputs {
    Lease reservation;  // First, so that it is given back last.
    Buffer memory;
  };

  absl::Status PlanItem(Item& item, const TensorInfo& input, std::span<const Spec> specs,
                        CopiedBytes copied_bytes);
  absl::Status CheckCost(const Cost& cost, const char* subject);
  // Whether there are enough light items for each thread to take whole ones.
  bool SharesOutItems(int threads) const;
  absl::Status StartStream();
  absl::Status Allocate();
  absl::Status PoolItem(size_t item) const;
  absl::Status WrongLengthError(const char* fault, int64_t bytes) const;

  Admission& admission_;
  const RunOptions options_;
  const int64_t max_reply_bytes_;

  std::vector<Item> items_;
  std::vector<Plan> plans_;
  Cost cost_;  // Of all the items. Copied bytes count as output too.
  bool has_files_ = false;
  int64_t work_of_run_ = 0;  // That of the items which are no files.
  int64_t spec_bytes_ = 0;
  int64_t reader_bytes_ = 0;
  int64_t largest_item_work_ = 0;
  int64_t largest_working_bytes_ = 0;

  const std::shared_ptr<Outputs> outputs_ = std::make_shared<Outputs>();
  std::span<std::byte> output_memory_;
  std::vector<OutputBuffers> buffers_;  // One per plan.
  std::optional<Stream> stream_;
  int64_t stream_bytes_ = 0;
  int64_t appended_bytes_ = 0;

  // For a stream that is open, and has yet to start.
  std::function<absl::Status()> admit_;
  bool admitted_ = false;
  int64_t header_bytes_ = 0;
  std::vector<std::byte> opening_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_JOBS_JOB_H_
