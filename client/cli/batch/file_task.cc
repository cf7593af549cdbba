#include "client/cli/batch/file_task.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/stream.h"
#include "client/cli/batch/selection.h"
#include "client/cli/console.h"
#include "client/cli/disk/output_file.h"
#include "client/cli/flags/spec_flags.h"
#include "client/cli/formats/row_major.h"
#include "client/cli/memory_limit.h"

namespace adaptpool::cli {

absl::StatusOr<FileTask> FileTask::Open(const FileJob& job, const PoolSettings& settings) {
  FileTask task(job, settings);
  ADAPTPOOL_ASSIGN_OR_RETURN(task.file_, File::OpenForReading(job.input));
  ADAPTPOOL_ASSIGN_OR_RETURN(task.contents_, OpenTensorFile(*task.file_, job.format));
  ADAPTPOOL_ASSIGN_OR_RETURN(Selection selection,
                             SelectMembers(*task.contents_, job.format->archive, settings));
  task.notes_ = std::move(selection.notes);
  double output_bytes = 0;
  for (const size_t index : selection.pooled) {
    ADAPTPOOL_RETURN_IF_ERROR(task.AddTensor(task.contents_->members()[index]));
    output_bytes += static_cast<double>(task.tensors_.back().output_bytes);
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckFitsInMemory("its outputs", output_bytes));
  return task;
}

absl::Status FileTask::AddTensor(const Member& member) {
  TensorTask& tensor = tensors_.emplace_back(TensorTask{.member = &member});
  const absl::StatusOr<std::vector<Plan>> plans = PlanFlags(tensor.info(), settings_->specs);
  if (!plans.ok()) return About(tensor, plans.status());
  tensor.output_bytes = TotalCost(*plans).output_bytes;
  tensor.working_bytes = Stream::WorkingBytes(*plans) + kChunkBytes;
  if (member.fortran_order) {
    tensor.working_bytes += 3 * std::min(member.data->size(), kTransposeBoxBytes);
  }
  return absl::OkStatus();
}

bool FileTask::OutputHasAllResults() const {
  const absl::StatusOr<std::unique_ptr<File>> file = File::OpenForReading(job_->outputs.front());
  if (!file.ok()) return false;
  const absl::StatusOr<std::unique_ptr<TensorFile>> output = OpenTensorFile(**file, job_->format);
  if (!output.ok()) return false;
  std::set<std::string> present;
  for (const Member& member : (*output)->members()) present.insert(member.name);
  return std::ranges::all_of(tensors_, [&](const TensorTask& tensor) {
    return std::ranges::all_of(ResultNames(tensor.member->name, *settings_),
                               [&](const std::string& name) { return present.contains(name); });
  });
}

absl::StatusOr<std::unique_ptr<ByteSource>> FileTask::Elements(const TensorTask& tensor) const {
  // Beside the output, since /tmp may be memory, small or read-only.
  return RowMajorBytes(*tensor.member,
                       [this] { return OutputFile::CreateScratch(job_->outputs.front()); });
}

absl::Status FileTask::About(const TensorTask& tensor, const absl::Status& status) const {
  if (!job_->format->archive) return status;
  return InContext("member " + Quoted(tensor.member->name), status);
}

std::vector<OutputMember> FileTask::ArchiveMembers() const {
  const std::span<const Member> members = contents_->members();
  std::vector<OutputMember> outputs;
  auto next = tensors_.begin();
  for (size_t i = 0; i < members.size(); ++i) {
    if (next == tensors_.end() || next->member != &members[i]) {
      outputs.push_back({members[i].name, nullptr, i});
      continue;
    }
    const std::vector<std::string> names = ResultNames(members[i].name, *settings_);
    auto name = names.begin();
    for (const Result& result : next->results) {
      outputs.push_back({*name++, &result.output, i});
      if (result.indices) outputs.push_back({*name++, &*result.indices, i});
    }
    ++next;
  }
  return outputs;
}

absl::Status FileTask::Publish() {
  std::vector<std::unique_ptr<OutputFile>> files;
  const auto write = [&](const std::string& path, const std::vector<OutputMember>& members) {
    absl::StatusOr<std::unique_ptr<OutputFile>> file = OutputFile::Create(path);
    if (!file.ok()) return file.status();
    return contents_->WriteLike(members, files.emplace_back(*std::move(file))->store());
  };
  if (job_->format->archive) {
    ADAPTPOOL_RETURN_IF_ERROR(write(job_->outputs.front(), ArchiveMembers()));
  } else {
    // Indices come first, so that whoever sees an output can rely on them.
    const std::vector<Result>& results = tensors_.front().results;
    for (size_t i = 0; i < job_->indices.size(); ++i) {
      ADAPTPOOL_RETURN_IF_ERROR(write(job_->indices[i], {{.tensor = &*results[i].indices}}));
    }
    for (size_t i = 0; i < job_->outputs.size(); ++i) {
      ADAPTPOOL_RETURN_IF_ERROR(write(job_->outputs[i], {{.tensor = &results[i].output}}));
    }
  }

  // Several names cannot change at once. With the old outputs gone first, a kill between two of
  // them leaves a set that is plainly incomplete, and never old values beside new indices.
  std::vector<std::string> outdated = job_->stale_indices;
  if (files.size() > 1) outdated.insert(outdated.end(), job_->outputs.begin(), job_->outputs.end());
  ADAPTPOOL_RETURN_IF_ERROR(OutputFile::Publish(files, outdated));
  for (const std::string& path : job_->stale_indices) {
    notes_.push_back(absl::StrCat("removed ", path, ", the indices of the output now replaced"));
  }
  return absl::OkStatus();
}

std::string FileTask::Describe() const {
  std::string line = absl::StrCat(job_->input, " -> ", job_->outputs.front());
  for (size_t i = 1; i < job_->outputs.size(); ++i) absl::StrAppend(&line, ", ", job_->outputs[i]);
  for (const std::string& path : job_->indices) absl::StrAppend(&line, ", ", path);
  constexpr size_t kShown = 4;
  for (size_t i = 0; i < std::min(tensors_.size(), kShown); ++i) {
    const TensorTask& tensor = tensors_[i];
    absl::StrAppend(&line, i == 0 ? ": " : "; ");
    if (job_->format->archive) absl::StrAppend(&line, Quoted(tensor.member->name), " ");
    const DType dtype = *tensor.member->dtype;
    absl::StrAppend(&line, DTypeName(dtype), " ", FormatShape(tensor.member->shape), " ->");
    if (const DType pooled = tensor.results.front().output.info.dtype; pooled != dtype) {
      absl::StrAppend(&line, " ", DTypeName(pooled));
    }
    for (const Result& result : tensor.results) {
      absl::StrAppend(&line, " ", FormatShape(result.output.info.shape));
    }
  }
  if (tensors_.size() > kShown) {
    absl::StrAppend(&line, "; and ", Counted(std::ssize(tensors_) - kShown, "more tensor"));
  }
  return line;
}

}  // namespace adaptpool::cli
