#include "server/jobs/job.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "core/base/arithmetic.h"

namespace adaptpool::server {
namespace {

using internal::SaturatingAdd;

// A plan makes a copy of each list, and one of a byte an entry of a mask with a wider dtype. It
// copies 16-bit weights as float32.
int64_t BytesHeld(const Spec& spec) {
  int64_t bytes = 0;
  if (spec.mask) {
    const int64_t width = SizeOf(spec.mask->tensor.info.dtype);
    bytes = std::ssize(spec.mask->tensor.data);
    if (width > 1) bytes += bytes / width;
  }
  if (spec.weights) {
    const int64_t width = SizeOf(spec.weights->tensor.info.dtype);
    bytes += std::ssize(spec.weights->tensor.data) * (width == 2 ? 3 : 1);
  }
  for (const std::vector<Window>& spans : spec.spans) bytes += 2 * std::span(spans).size_bytes();
  if (spec.lengths) bytes += 2 * std::span(*spec.lengths).size_bytes();
  if (spec.regions) bytes += 2 * std::span(*spec.regions).size_bytes();
  return bytes;
}

absl::Status StreamEndedError() {
  return absl::FailedPreconditionError("the stream's input has already ended");
}

int64_t PadToCacheLine(int64_t bytes) { return internal::RoundUp(bytes, 64); }

absl::Status AppendAll(Job::Pieces pieces, Stream& stream) {
  for (const auto piece : pieces) ADAPTPOOL_RETURN_IF_ERROR(stream.Append(piece));
  return absl::OkStatus();
}

}  // namespace

absl::Status Job::Add(const TensorInfo& input, std::span<const Spec> specs, Pieces data,
                      CopiedBytes copied_bytes) {
  Item item = {.data = data};
  ADAPTPOOL_RETURN_IF_ERROR(PlanItem(item, input, specs, copied_bytes));
  work_of_run_ = SaturatingAdd(work_of_run_, item.work);
  items_.push_back(std::move(item));
  return absl::OkStatus();
}

void Job::AddFile(FileInput input) {
  has_files_ = true;
  items_.push_back({.file = std::make_unique<const FileInput>(std::move(input))});
}

std::vector<std::pair<size_t, File>> Job::files() const {
  std::vector<std::pair<size_t, File>> files;
  for (size_t i = 0; i < items_.size(); ++i) {
    if (items_[i].file) files.emplace_back(i, items_[i].file->file);
  }
  return files;
}

absl::Status Job::PlanFile(size_t item, const TensorInfo& input) {
  const FileInput& file = *items_[item].file;
  for (const Spec& spec : file.specs) {
    if (file.check) ADAPTPOOL_RETURN_IF_ERROR(file.check(input, spec));
  }
  return PlanItem(items_[item], input, file.specs, file.copied_bytes);
}

absl::Status Job::PoolChunk(size_t item, int64_t offset, std::span<const std::byte> chunk) {
  ADAPTPOOL_RETURN_IF_ERROR(Allocate());
  if (offset == 0) {
    stream_.reset();  // That of a file which failed.
    if (std::ssize(chunk) == items_[item].input_bytes) {
      return adaptpool::Run(plans(item), chunk, outputs(item), options_);
    }
    ADAPTPOOL_ASSIGN_OR_RETURN(stream_, Stream::Create(plans(item), outputs(item), options_));
  }
  ADAPTPOOL_RETURN_IF_ERROR(stream_->Append(chunk));
  return stream_->remaining() > 0 ? absl::OkStatus() : stream_->Finish();
}

absl::Status Job::PlanItem(Item& item, const TensorInfo& input, std::span<const Spec> specs,
                           CopiedBytes copied_bytes) {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Plan> plans, CreatePlans(input, specs));
  Cost cost = TotalCost(plans);
  if (copied_bytes != nullptr) {
    cost.output_bytes = SaturatingAdd(cost.output_bytes, copied_bytes(plans));
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckCost(cost, "the job"));
  const int64_t working_bytes = Stream::WorkingBytes(plans);
  ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckWorkingBytes(working_bytes, cost));

  cost_ = {cost_.output_bytes + cost.output_bytes, SaturatingAdd(cost_.work, cost.work)};
  largest_item_work_ = std::max(largest_item_work_, cost.work);
  largest_working_bytes_ = std::max(largest_working_bytes_, working_bytes);
  for (const Spec& spec : specs) spec_bytes_ += BytesHeld(spec);
  item.first_plan = plans_.size();
  item.plan_count = plans.size();
  item.input_bytes = *ByteSize(input);
  item.work = cost.work;
  std::ranges::move(plans, std::back_inserter(plans_));
  return absl::OkStatus();
}

int64_t Job::padded_output_bytes() const {
  int64_t total = 0;
  for (const Plan& plan : plans_) {
    for (const PlannedTensor& tensor : TensorsOf(plan)) total += PadToCacheLine(tensor.bytes());
  }
  return total;
}

absl::Status Job::Reserve(int64_t input_bytes, int64_t upload) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckCost(cost_, "the batch"));
  ADAPTPOOL_RETURN_IF_ERROR(
      admission_.CheckWorkingBytes(reader_bytes_ + largest_working_bytes_, cost_));
  const int threads = admission_.limits().threads;
  const int64_t working_bytes =
      reader_bytes_ + largest_working_bytes_ * (SharesOutItems(threads) ? threads : 1);
  ADAPTPOOL_ASSIGN_OR_RETURN(
      outputs_->reservation,
      admission_.Reserve(input_bytes + spec_bytes_ + working_bytes + cost_.output_bytes,
                         Admission::Clock::now(), upload));
  return absl::OkStatus();
}

absl::Status Job::Run() {
  stream_.reset();
  ADAPTPOOL_RETURN_IF_ERROR(Allocate());
  if (options_.executor != nullptr && SharesOutItems(options_.executor->concurrency())) {
    std::vector<absl::Status> statuses(items_.size());
    options_.executor->ParallelFor(std::ssize(items_),
                                   [&](int64_t i) { statuses[i] = PoolItem(i); });
    for (const absl::Status& status : statuses) ADAPTPOOL_RETURN_IF_ERROR(status);
  } else {
    for (size_t i = 0; i < items_.size(); ++i) ADAPTPOOL_RETURN_IF_ERROR(PoolItem(i));
  }
  // A file's job may be a stream's, which keeps its specs until the reply has been sent.
  outputs_->reservation.ShrinkTo(cost_.output_bytes + (has_files_ ? spec_bytes_ : 0));
  return absl::OkStatus();
}

absl::Status Job::OpenStream(int64_t header_bytes, std::function<absl::Status()> admit) {
  ADAPTPOOL_ASSIGN_OR_RETURN(stream_bytes_, ByteSize(plans_.front().input()));
  ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckWorkingBytes(largest_working_bytes_, cost_));
  // A short header can have long lists, and many plans of about a KiB.
  header_bytes_ = std::max(header_bytes, spec_bytes_ + kKiB * std::ssize(plans_));
  admit_ = std::move(admit);
  return Append({});
}

absl::Status Job::AdmitStream(int64_t arrived_bytes) {
  if (!admit_ || admitted_ || header_bytes_ + appended_bytes_ + arrived_bytes < kOpeningBytes) {
    return absl::OkStatus();
  }
  admitted_ = true;
  ADAPTPOOL_RETURN_IF_ERROR(admit_());
  return Reserve(std::min(stream_bytes_, kBytesInTransit));
}

absl::Status Job::StartStream() {
  ADAPTPOOL_RETURN_IF_ERROR(AdmitStream(kOpeningBytes));
  admit_ = nullptr;
  ADAPTPOOL_RETURN_IF_ERROR(Allocate());
  ADAPTPOOL_ASSIGN_OR_RETURN(stream_, Stream::Create(plans_, buffers_, options_));
  const std::vector<std::byte> opening = std::exchange(opening_, {});
  return opening.empty() ? absl::OkStatus() : stream_->Append(opening);
}

absl::Status Job::Append(Pieces chunk) {
  if (!stream_ && !admit_) return StreamEndedError();
  for (const auto piece : chunk) appended_bytes_ += std::ssize(piece);
  if (appended_bytes_ > stream_bytes_) {
    return WrongLengthError("too long: it has sent ", appended_bytes_);
  }
  if (header_bytes_ + appended_bytes_ < kOpeningBytes) {
    for (const auto piece : chunk) opening_.insert(opening_.end(), piece.begin(), piece.end());
    return absl::OkStatus();
  }
  if (admit_) ADAPTPOOL_RETURN_IF_ERROR(StartStream());
  return AppendAll(chunk, *stream_);
}

absl::Status Job::FinishStream() {
  if (!stream_ && !admit_) return StreamEndedError();
  if (appended_bytes_ < stream_bytes_) {
    return WrongLengthError("too short: it ended after ", appended_bytes_);
  }
  if (admit_) ADAPTPOOL_RETURN_IF_ERROR(StartStream());
  ADAPTPOOL_RETURN_IF_ERROR(stream_->Finish());
  stream_.reset();
  // The plans, which keep the masks and lists, are needed until the reply has been sent.
  outputs_->reservation.ShrinkTo(cost_.output_bytes + spec_bytes_);
  return absl::OkStatus();
}

int64_t Job::work() const {
  // Starting a plan and encoding its result take about as long as this many elements.
  constexpr int64_t kWorkPerPlan = 1024;
  return SaturatingAdd(work_of_run_, kWorkPerPlan * std::ssize(plans_));
}

int64_t Job::WorkOfStep(int64_t chunk_bytes, size_t item) const {
  const int64_t work = items_[item].work;
  const int64_t input_bytes = items_[item].input_bytes;
  // A step may also pool what earlier ones left over, which the working memory holds.
  const int64_t bytes = chunk_bytes + std::ssize(opening_) + largest_working_bytes_;
  if (bytes >= input_bytes) return work;
  const int64_t share = work / (input_bytes / std::max<int64_t>(bytes, 1));
  // Work is not spread evenly over the input: regions may all lie in one item, and those outside it
  // are filled in one step. So only the steps of a tiny job may run on the transport's thread.
  return std::max({chunk_bytes / 4, share, std::min(work, int64_t{1} << 20)});
}

std::span<const Plan> Job::plans(size_t item) const {
  return std::span(plans_).subspan(items_[item].first_plan, items_[item].plan_count);
}

std::span<const OutputBuffers> Job::outputs(size_t item) const {
  return std::span(buffers_).subspan(items_[item].first_plan, items_[item].plan_count);
}

absl::Status Job::CheckCost(const Cost& cost, const char* subject) {
  ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckCost(cost, subject));
  if (cost.output_bytes <= max_reply_bytes_) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the outputs of ", subject, " take ", cost.output_bytes, " bytes, but one reply holds ",
      FormatSize(max_reply_bytes_), "; use PoolStream"));
}

bool Job::SharesOutItems(int threads) const {
  return largest_item_work_ <= cost_.work / (2 * threads) && largest_working_bytes_ <= 4 * kMiB;
}

absl::Status Job::Allocate() {
  if (!buffers_.empty()) return absl::OkStatus();
  std::span<std::byte> rest = output_memory_;
  if (rest.empty()) {
    ADAPTPOOL_ASSIGN_OR_RETURN(outputs_->memory, Buffer::Allocate(padded_output_bytes()));
    rest = outputs_->memory.span();
  }
  buffers_.reserve(plans_.size());
  for (const Plan& plan : plans_) {
    OutputBuffers& buffers = buffers_.emplace_back();
    for (const PlannedTensor& tensor : TensorsOf(plan)) {
      buffers.*tensor.field.buffer = rest.first(tensor.bytes());
      rest = rest.subspan(PadToCacheLine(tensor.bytes()));
    }
  }
  return absl::OkStatus();
}

absl::Status Job::PoolItem(size_t item) const {
  if (items_[item].file) return absl::OkStatus();
  const Pieces data = items_[item].data;
  if (data.size() == 1) return adaptpool::Run(plans(item), data.front(), outputs(item), options_);
  ADAPTPOOL_ASSIGN_OR_RETURN(Stream stream, Stream::Create(plans(item), outputs(item), options_));
  ADAPTPOOL_RETURN_IF_ERROR(AppendAll(data, stream));
  return stream.Finish();
}

absl::Status Job::WrongLengthError(const char* fault, int64_t bytes) const {
  const TensorInfo& input = plans_.front().input();
  return absl::InvalidArgumentError(
      absl::StrCat("the stream is ", fault, bytes, " bytes, but the input ", DTypeName(input.dtype),
                   " ", FormatShape(input.shape), " has ", stream_bytes_));
}

}  // namespace adaptpool::server
