#include "client/cli/batch/old_outputs.h"

#include <unistd.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/cli/console.h"
#include "client/cli/disk/digest.h"
#include "client/cli/disk/output_record.h"
#include "proto/codec/request.h"

namespace adaptpool::cli {
namespace {

// The specs count by their encoding on the wire, which has every field and never changes.
std::string DigestOfSettings(const PoolSettings& settings) {
  const TensorInfo no_input;
  std::vector<grpc::Slice> slices;
  wire::EncodeStreamRequestHeader({.input = &no_input, .specs = settings.specs}).Dump(&slices);
  std::string text = settings.bfloat16 ? "bfloat16" : "";
  for (const std::string& name : settings.tensors)
    absl::StrAppend(&text, "\t", absl::CEscape(name));
  for (const auto& [field, member] : settings.side_members) {
    absl::StrAppend(&text, "\r", field, " ", absl::CEscape(member));
  }
  if (settings.pyramid) text += "\rpyramid";
  if (settings.joins()) text += settings.joining == Joining::kStack ? "\rstack" : "\rconcatenate";
  text += '\n';
  for (const grpc::Slice& slice : slices) text.append(slice.begin(), slice.end());
  return DigestOfText(text);
}

// Root may write to anything, but means the same by chmod.
bool IsReadOnly(const std::string& path, const PathStatus& status) {
  return status.regular() && ((status.mode & 0222) == 0 || access(path.c_str(), W_OK) != 0);
}

// Unset unless the file is one array of a dtype that the engine has.
std::optional<TensorInfo> InfoOfArray(const std::string& path) {
  const absl::StatusOr<std::unique_ptr<DiskFile>> file = DiskFile::OpenForReading(path);
  if (!file.ok()) return std::nullopt;
  const auto contents = OpenTensorFile(**file, FormatOfName(".npy"));
  if (!contents.ok()) return std::nullopt;
  const Member& array = (*contents)->members().front();
  return array.dtype ? std::optional(TensorInfo{*array.dtype, array.shape}) : std::nullopt;
}

// Whether the array at `path` could be the indices or the counts of the one at `values_path`.
bool CouldDescribe(const std::string& path, const std::string& values_path) {
  const std::optional<TensorInfo> part = InfoOfArray(path);
  if (!part || (part->dtype != DType::kInt64 && part->dtype != DType::kInt32)) return false;
  const std::optional<TensorInfo> values = InfoOfArray(values_path);
  return values && values->shape == part->shape;
}

class OldOutputs {
 public:
  OldOutputs(const PoolSettings& settings, BatchFiles& files)
      : settings_(settings), files_(files) {}

  absl::Status Judge() {
    const std::string settings_digest = DigestOfSettings(settings_);
    for (FileJob& job : files_.jobs) {
      job.origin = DigestOfText(absl::StrCat(settings_digest, " ", job.input_identity));
      const std::string folder = FolderOf(job.output);
      OutputRecord& record = records_.try_emplace(folder, folder).first->second;
      if (files_.guarded) FindOutdated(job, record);
      JudgeJob(job, record);
      if (!job.done) FindLookalikes(job, record);
    }
    for (const std::string& path : strays_) {
      files_.notes.push_back(path + " is from before, and is no part of this run's results");
    }
    if (!obstacles_.empty()) {
      const int64_t others = std::ssize(obstacles_) - 1;
      return absl::InvalidArgumentError(
          absl::StrCat(obstacles_.front(),
                       others > 0 ? " (" + Counted(others, "more file") + " in the way)" : "",
                       "; choose another -o, or pass --overwrite"));
    }
    if (files_.recorded) {
      for (auto& [folder, record] : records_) record.Compact();
    }
    return absl::OkStatus();
  }

 private:
  // The status of a file that this run neither reads nor writes.
  std::optional<PathStatus> Bystander(const std::string& path) const {
    const std::optional<PathStatus> status = StatLink(path);
    return status && !files_.files_in_use.contains(status->id) ? status : std::nullopt;
  }

  void FindOutdated(FileJob& job, OutputRecord& record) {
    const std::string name = BaseName(job.output);
    for (const std::string& file_name : record.FilesOf(name)) {
      const std::string path = JoinPath(FolderOf(job.output), file_name);
      const std::optional<PathStatus> status = Bystander(path);
      if (!status) continue;
      const RecordEntry* entry = record.Prove(file_name);
      if (entry == nullptr) {
        strays_.insert(path);
      } else if (entry->name == name) {
        job.outdated.push_back({.path = path, .found = status});
        if (IsReadOnly(path, *status)) Obstruct(path, "is read-only");
      }
    }
  }

  void JudgeJob(FileJob& job, OutputRecord& record) {
    job.done = settings_.skip_existing && job.outdated.empty();
    std::vector<std::string> read_only;
    for (const OutputPath& output : job.outputs) {
      const RecordEntry* entry = files_.recorded ? record.Prove(BaseName(output.path)) : nullptr;
      job.done = job.done && entry != nullptr && entry->origin == job.origin &&
                 entry->suffix == output.suffix;
      if (!output.found) continue;
      if (files_.guarded && entry == nullptr) {
        Obstruct(output.path, "exists, and adaptpool did not write it or it has changed since");
      } else if (IsReadOnly(output.path, *output.found)) {
        read_only.push_back(output.path);
      }
    }
    if (job.done) return;
    for (const std::string& path : read_only) Obstruct(path, "is read-only");
  }

  // Files that a reader would take for a part of the new result.
  void FindLookalikes(FileJob& job, OutputRecord& record) {
    if (job.format->archive) return;
    const size_t levels = settings_.specs.size();
    // Each with the output that it would be taken to describe, if any.
    std::map<std::string, std::string> paths = {
        {job.output, ""},
        {WithSuffix(job.output, absl::StrCat(".", levels == 1 ? 0 : levels)), ""}};
    for (size_t level = 0; level < levels; ++level) {
      for (const ResultField& field : kResultFields) {
        paths[WithSuffix(job.output, settings_.LevelSuffix(level) + SuffixOf(field))] =
            job.outputs[level].path;
      }
    }
    for (const OutputPath& output : job.outputs) paths.erase(output.path);
    for (const OutputPath& output : job.outdated) paths.erase(output.path);
    for (const auto& [path, described] : paths) {
      if (!Bystander(path)) continue;
      const RecordEntry* entry = record.Prove(BaseName(path));
      const bool is_anothers = entry != nullptr && entry->name != BaseName(job.output);
      if (!is_anothers && !described.empty() && CouldDescribe(path, described)) {
        job.set_aside.push_back(path);
        strays_.erase(path);
      } else {
        strays_.insert(path);
      }
    }
  }

  void Obstruct(const std::string& path, const char* why) {
    if (!settings_.overwrite) obstacles_.push_back(absl::StrCat(path, " ", why));
  }

  const PoolSettings& settings_;
  BatchFiles& files_;
  std::map<std::string, OutputRecord> records_;
  std::set<std::string> strays_;  // Files beside the outputs that stay as they are.
  std::vector<std::string> obstacles_;
};

}  // namespace

absl::Status JudgeOldOutputs(const PoolSettings& settings, BatchFiles& files) {
  return OldOutputs(settings, files).Judge();
}

}  // namespace adaptpool::cli
