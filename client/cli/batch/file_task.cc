#include "client/cli/batch/file_task.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/stream.h"
#include "client/cli/batch/member_selection.h"
#include "client/cli/console.h"
#include "client/cli/disk/output_file.h"
#include "client/cli/flags/spec_flags.h"
#include "client/cli/memory_limit.h"
#include "formats/row_major.h"
#include "proto/codec/request.h"

namespace adaptpool::cli {

absl::StatusOr<FileTask> FileTask::Open(const BatchFiles& files, size_t index,
                                        const PoolSettings& settings) {
  FileTask task(files, index, settings);
  const InputFile& input = task.input();
  ADAPTPOOL_ASSIGN_OR_RETURN(task.file_, DiskFile::OpenForReading(input.path));
  ADAPTPOOL_ASSIGN_OR_RETURN(task.contents_, OpenTensorFile(*task.file_, input.format));
  ADAPTPOOL_ASSIGN_OR_RETURN(Selection selection,
                             SelectMembers(*task.contents_, input.format->archive, settings));
  task.notes_ = std::move(selection.notes);
  int64_t side_bytes = 0;
  for (const auto& [name, member] : selection.side_members) {
    const SpecField& field = *FindSpecField(name);
    ClearStandIns(field, task.specs_);
    ADAPTPOOL_RETURN_IF_ERROR(
        InContext("member " + Quoted(member->name), LoadSpecField(field, *member, task.specs_)));
    side_bytes += member->data->size();
  }
  double output_bytes = 0;
  for (const size_t position : selection.pooled) {
    ADAPTPOOL_RETURN_IF_ERROR(task.AddTensor(task.contents_->members()[position], side_bytes));
    output_bytes += static_cast<double>(task.tensors_.back().output_bytes);
  }
  ADAPTPOOL_RETURN_IF_ERROR(CheckFitsInMemory("its outputs", output_bytes));
  return task;
}

absl::Status FileTask::AddTensor(const Member& member, int64_t side_bytes) {
  TensorTask& tensor =
      tensors_.emplace_back(TensorTask{.member = &member, .side_bytes = side_bytes});
  if (settings_->offsets) {
    ADAPTPOOL_RETURN_IF_ERROR(About(tensor, CheckOffsetsFit(tensor.info(), specs_.front())));
  }
  if (settings_->pyramid) tensor.own_specs = specs_;
  for (Spec& level : tensor.own_specs) {
    if (level.reduction == Reduction::kAvg && !level.output_dtype)
      level.output_dtype = member.dtype;
  }
  absl::StatusOr<std::vector<Plan>> plans = PlanFlags(tensor.info(), SpecsOf(tensor));
  if (!plans.ok()) return About(tensor, InTermsOfMembers(plans.status()));
  for (const Plan& plan : *plans) {
    for (const auto& [field, info] : TensorsOf(plan)) tensor.result_infos.push_back(*info);
  }
  tensor.output_bytes = TotalCost(*plans).output_bytes;
  if (settings_->pyramid && PoolsLevelBefore(specs_.front())) {
    tensor.own_specs.resize(1);
    plans->erase(plans->begin() + 1, plans->end());
  }
  tensor.working_bytes = Stream::WorkingBytes(*plans) + kChunkBytes;
  if (member.fortran_order) {
    tensor.working_bytes += 3 * std::min(member.data->size(), kTransposeBoxBytes);
  }
  return absl::OkStatus();
}

// PlanFlags blames --mask or --lengths, wherever those came from.
absl::Status FileTask::InTermsOfMembers(const absl::Status& error) const {
  std::string_view rest = error.message();
  for (const auto& [field, member] : settings_->side_members) {
    if (absl::ConsumePrefix(&rest, "--" + field)) {
      return {error.code(), absl::StrCat("--", field, "-tensor ", Quoted(member), rest)};
    }
  }
  return error;
}

void FileTask::NameTensors(const std::string& name) {
  // A server parses all of an archive's headers for each call, so its time grows with their square:
  // 10,000 members took 7 times as long by name.
  constexpr size_t kMostNamedMembers = 2048;
  if (tensors_.size() > kMostNamedMembers) {
    notes_.emplace_back("sent whole, which is quicker for so many members");
    return;
  }
  const PathStatus& status = file_->opened();
  for (TensorTask& tensor : tensors_) {
    // Only --dtype says what an opaque type is.
    if (tensor.member->opaque || !wire::IsValidName(tensor.member->name)) continue;
    tensor.file = {name, tensor.member->name, status.size, status.modified.first};
  }
}

absl::StatusOr<std::unique_ptr<ByteSource>> FileTask::Elements(const TensorTask& tensor) const {
  // Beside the output, since /tmp may be memory, small or read-only.
  return RowMajorBytes(*tensor.member, [this] { return OutputFile::CreateScratch(job_->output); });
}

absl::Status FileTask::About(const TensorTask& tensor, const absl::Status& status) const {
  if (!input_->format->archive) return status;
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
      for (const Tensor* tensor : TensorsOf(result)) outputs.push_back({*name++, tensor, i});
    }
    ++next;
  }
  return outputs;
}

absl::Status FileTask::WriteOutput(size_t index, ByteStore& to) {
  if (job_->format->archive) return contents_->WriteLike(ArchiveMembers(), to);
  const std::vector<Result>& results = tensors_.front().results;
  const Result& result = results[index % results.size()];
  const OutputMember member{.tensor = TensorsOf(result)[index / results.size()]};
  return contents_->WriteLike({&member, 1}, to);
}

std::string FileTask::Describe() const {
  std::string line = input_->path;
  for (const OutputPath& output : job_->outputs) {
    absl::StrAppend(&line, &output == &job_->outputs.front() ? " -> " : ", ", output.path);
  }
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
