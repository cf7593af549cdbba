#include "client/cli/batch/output_group.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "client/cli/disk/digest.h"

namespace adaptpool::cli {
namespace {

// Each stays open, in each of up to 16 workers, and half of the descriptors are left for inputs.
const size_t kMostGroupedFiles = std::min<size_t>(sysconf(_SC_OPEN_MAX) / 32, 32);
// Bounds the work that a kill undoes.
constexpr std::chrono::seconds kLongestWait{1};

// A batch may run for hours after its outputs were judged.
absl::Status CheckAsFound(std::span<const OutputPath> outputs) {
  for (const OutputPath& output : outputs) {
    const std::optional<PathStatus> now = StatLink(output.path);
    if (now && !(output.found && now->IsUnchangedSince(*output.found))) {
      return absl::FailedPreconditionError(
          absl::StrCat("something else wrote ", output.path, " during this run, so it is kept"));
    }
  }
  return absl::OkStatus();
}

// Gives the file the first name that is free of PATH.old, PATH.old2 and so on.
absl::Status SetAside(const std::string& path, std::vector<std::string>& notes) {
  std::string aside = path + ".old";
  for (int number = 2; StatLink(aside); ++number) aside = absl::StrCat(path, ".old", number);
  if (std::rename(path.c_str(), aside.c_str()) != 0) {
    return errno == ENOENT ? absl::OkStatus() : SystemError("rename " + path, errno);
  }
  notes.push_back(absl::StrCat("renamed ", path, " to ", aside, ", as it is about the old result"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RecordEntry> RecordEntryOf(const FileJob& job, const OutputPath& output,
                                          ByteSource& content) {
  ADAPTPOOL_ASSIGN_OR_RETURN(std::string digest, DigestOfContent(content));
  return RecordEntry{std::move(digest), job.origin, job.input_from_output, BaseName(job.output),
                     output.suffix};
}

absl::Status NameOutputs(const FileJob& job, std::span<const std::unique_ptr<OutputFile>> files,
                         std::vector<std::string>& notes) {
  if (job.guarded) ADAPTPOOL_RETURN_IF_ERROR(CheckAsFound(job.outputs));
  ADAPTPOOL_RETURN_IF_ERROR(CheckAsFound(job.outdated));
  for (const std::string& path : job.set_aside) ADAPTPOOL_RETURN_IF_ERROR(SetAside(path, notes));
  std::vector<std::string> outdated;
  for (const OutputPath& old : job.outdated) {
    outdated.push_back(old.path);
    notes.push_back(absl::StrCat("removed ", old.path, ", a part of the old result"));
  }
  return OutputFile::Publish(files, outdated);
}

void OutputGroup::Add(FileTask& task) {
  WrittenJob written{
      .input = &task.input(), .job = &task.job(), .line = task.Describe(), .notes = task.notes()};
  if (const absl::Status status = Write(task, written); !status.ok()) {
    return report_.Failed(task.input(), status);
  }
  if (jobs_.empty()) due_ = Clock::now() + kLongestWait;
  open_files_ += written.files.size();
  jobs_.push_back(std::move(written));
  if (open_files_ >= kMostGroupedFiles || Clock::now() >= due_) Publish();
}

absl::Status OutputGroup::Write(FileTask& task, WrittenJob& written) const {
  const FileJob& job = task.job();
  // The values come last, so that whoever sees them can rely on the indices and counts.
  for (size_t i = job.outputs.size(); i-- > 0;) {
    ADAPTPOOL_ASSIGN_OR_RETURN(written.files.emplace_back(),
                               OutputFile::Create(job.outputs[i].path, job.readers));
    DiskFile& file = written.files.back()->file();
    ADAPTPOOL_RETURN_IF_ERROR(task.WriteOutput(i, file));
    if (sync_) file.StartSync();
    if (!recorded_) continue;
    ADAPTPOOL_ASSIGN_OR_RETURN(written.entries.emplace_back(),
                               RecordEntryOf(job, job.outputs[i], file));
  }
  return absl::OkStatus();
}

void OutputGroup::Publish() {
  std::map<std::string, std::vector<WrittenJob*>> by_folder;
  for (WrittenJob& written : jobs_) {
    for (const auto& output : written.files) {
      if (sync_) written.status.Update(output->file().Sync());
    }
    if (written.status.ok()) by_folder[FolderOf(written.job->output)].push_back(&written);
  }
  for (const auto& [folder, jobs] : by_folder) PublishIn(folder, jobs);
  for (const WrittenJob& written : jobs_) {
    if (written.status.ok()) {
      report_.Pooled(*written.input, written.line, written.notes);
    } else {
      report_.Failed(*written.input, written.status);
    }
  }
  jobs_.clear();
  open_files_ = 0;
}

void OutputGroup::PublishIn(const std::string& folder, std::span<WrittenJob* const> jobs) const {
  std::vector<RecordEntry> entries;
  bool is_public = true;
  for (const WrittenJob* written : jobs) {
    entries.insert(entries.end(), written->entries.begin(), written->entries.end());
    is_public = is_public && written->job->readers.everyone;
  }
  absl::Status status;
  if (recorded_) status = OutputRecord::Append(folder, entries, is_public, sync_);
  for (WrittenJob* written : jobs) {
    written->status =
        status.ok() ? NameOutputs(*written->job, written->files, written->notes) : status;
  }
  if (sync_) status = SyncFolder(folder);
  for (WrittenJob* written : jobs) written->status.Update(status);
}

}  // namespace adaptpool::cli
