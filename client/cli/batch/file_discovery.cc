#include "client/cli/batch/file_discovery.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "client/cli/batch/input_search.h"
#include "client/cli/disk/digest.h"
#include "client/cli/disk/output_record.h"

namespace adaptpool::cli {
namespace {

bool IsOpenAs(int descriptor, FileId id) {
  const std::optional<PathStatus> status = StatDescriptor(descriptor);
  return status && status->id == id;
}

// Files of one size and mtime are common, as in an unpacked archive, and no tool can set a ctime.
// The device is left out, since NFS has another number at each mount.
std::string IdentityOf(const PathStatus& input) {
  return absl::StrCat(input.id.second, " ", input.size, " ", input.modified.first, ".",
                      input.modified.second, " ", input.changed.first, ".", input.changed.second);
}

// A folder that is not there yet is judged by the nearest one above it that is.
absl::Status CheckWritable(const std::string& folder) {
  std::string existing = folder;
  while (access(JoinPath(existing, ".").c_str(), W_OK) != 0) {
    const int error = errno;
    if (error != ENOENT || existing == FolderOf(existing)) {
      return SystemError("write to " + folder, error);
    }
    existing = FolderOf(existing);
  }
  return absl::OkStatus();
}

absl::StatusOr<const Format*> FormatOfFile(const std::string& path) {
  if (const Format* format = FormatOfName(path)) return format;
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<DiskFile> file, DiskFile::OpenForReading(path));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Format* format, FormatOfContent(*file));
  // A .pt file starts like a .npz file, and is best refused for what it is.
  ADAPTPOOL_RETURN_IF_ERROR(format->open(*file).status());
  return format;
}

class FileDiscovery {
 public:
  FileDiscovery(const std::string& output, const PoolSettings& settings)
      : output_(output), output_status_(StatPath(output)), settings_(settings) {}

  absl::Status AddInputs(std::span<const std::string> inputs) {
    const std::optional<PathStatus> first = StatPath(inputs.front());
    const bool must_be_folder = inputs.size() > 1 || (first && first->folder());
    files_.into_folder =
        must_be_folder || output_.ends_with('/') || (output_status_ && output_status_->folder());
    if (must_be_folder && output_status_ && !output_status_->folder()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "-o ", output_, " is a file, but a folder or several inputs need a folder to go to, ",
          "or else --stack or --concatenate"));
    }
    if (must_be_folder && !output_status_ && FormatOfName(output_) != nullptr) {
      return absl::InvalidArgumentError(absl::StrCat(
          "-o ", output_, " names a file, but a folder or several inputs need a folder to go to; ",
          "to join the results in one array, pass --stack or --concatenate; ",
          "for a folder of that name, end it with a slash"));
    }
    // One output file gets no hidden file beside it, unless a later run is to rely on that.
    files_.recorded = files_.guarded = files_.into_folder || settings_.skip_existing;
    files_.writable = CheckWritable(files_.into_folder ? output_ : FolderOf(output_));
    SearchInputs(inputs, settings_.excluded, output_, files_,
                 [this](const FoundFile& file) { AddFile(file); });
    return files_.into_folder || files_.jobs.empty() ? absl::OkStatus() : CheckOutputFormat();
  }

  absl::Status AddJoinedInputs(std::span<const std::string> inputs) {
    const Format* format = FormatOfName(output_);
    if (format == nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("-o is ", output_, ", but --stack and --concatenate write one file, ",
                       "whose name ends in .npy, .npz or .safetensors"));
    }
    files_.joined = true;
    files_.guarded = settings_.skip_existing;
    files_.writable = CheckWritable(FolderOf(output_));
    files_.output_folders.insert(FolderOf(output_));
    FileJob& job = AddJob(output_, format);
    job.outputs.push_back({.path = WithSuffix(output_, kNamesSuffix), .suffix = kNamesSuffix});
    std::set<FileId> replaced;
    for (const OutputPath& output : job.outputs) {
      if (const std::optional<PathStatus> old = StatPath(output.path)) replaced.insert(old->id);
    }

    SearchInputs(inputs, settings_.excluded, output_, files_, [&](const FoundFile& file) {
      if (replaced.contains(file.status.id)) inputs_.emplace(file.status.id, file.path);
      if (inputs.size() > 1 &&
          !added_.emplace(file.status.id, JoinPath(file.root, file.below_root)).second) {
        return;  // The same file, named twice.
      }
      if (!AddInput(file)) return;
      job.readers.Narrow(file.status);
      job.input_identity =
          DigestOfText(absl::StrCat(job.input_identity, IdentityOf(file.status), " ", file.path));
    });
    // The record keeps a later search of an input folder from taking an output in it for an input.
    const std::string output_folder = JoinPath(real_folders_.Of(FolderOf(output_)), "");
    const auto holder = std::ranges::find_if(inputs, [&](const std::string& input) {
      return output_folder.starts_with(JoinPath(RealPath(input), ""));
    });
    files_.recorded = holder != inputs.end() || files_.guarded;
    job.input_from_output =
        FromFolderOf(output_, holder != inputs.end() ? JoinPath(RealPath(*holder), ".")
                                                     : RealPath(inputs.front()));
    std::ranges::sort(files_.inputs, {}, &InputFile::path);
    return absl::OkStatus();
  }

  void Protect(const std::string& path) {
    const std::optional<PathStatus> status = StatPath(path);
    if (!status) return;
    inputs_.emplace(status->id, path);
    for (FileJob& job : files_.jobs) job.readers.Narrow(*status);
  }

  absl::StatusOr<BatchFiles> Finish() && {
    for (size_t i = 0; i < files_.jobs.size(); ++i) {
      for (OutputPath& output : files_.jobs[i].outputs) {
        ADAPTPOOL_RETURN_IF_ERROR(Claim(output.path, i));
        output.found = StatLink(output.path);
        if (output.found) files_.files_in_use.insert(output.found->id);
      }
    }
    for (const auto& [id, path] : inputs_) files_.files_in_use.insert(id);
    return std::move(files_);
  }

 private:
  bool AddInput(const FoundFile& file) {
    const absl::StatusOr<const Format*> format = FormatOfFile(file.path);
    if (format.ok()) {
      files_.inputs.push_back({file.path, file.status.size, *format});
    } else {
      files_.failures.push_back(InContext(file.path, format.status()));
    }
    return format.ok();
  }

  void AddFile(const FoundFile& file) {
    const std::string output = files_.into_folder ? JoinPath(output_, file.below_root) : output_;
    inputs_.emplace(file.status.id, file.path);
    if (!added_.emplace(file.status.id, output).second) return;  // The same file, named twice.
    if (!AddInput(file)) return;
    FileJob& job = AddJob(output, files_.inputs.back().format);
    job.input_identity = IdentityOf(file.status);
    job.readers.Narrow(file.status);
    // Links below the root stay as they are, since what they lead to counts as the root's own.
    job.input_from_output = FromFolderOf(output, JoinPath(file.root, file.below_root));
    if (files_.into_folder) files_.output_folders.insert(FolderOf(output));
  }

  FileJob& AddJob(const std::string& output, const Format* format) {
    FileJob& job = files_.jobs.emplace_back(FileJob{.output = output, .format = format});
    job.guarded = files_.guarded && !settings_.overwrite;
    const auto add = [&](const std::string& suffix) {
      job.outputs.push_back({.path = WithSuffix(output, suffix), .suffix = suffix});
    };
    if (job.format->archive) {
      add("");
    } else {
      for (const std::string& tensor : settings_.TensorSuffixes()) {
        for (size_t level = 0; level < settings_.specs.size(); ++level) {
          add(settings_.LevelSuffix(level) + tensor);
        }
      }
    }
    return job;
  }

  absl::Status CheckOutputFormat() const {
    const FileJob& job = files_.jobs.front();
    const Format* named = FormatOfName(output_);
    if (named == nullptr || named == job.format) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("-o ", output_, " must end in ", job.format->extension,
                     ": the output has the ", "format of the input, ", files_.inputs.front().path));
  }

  std::string FromFolderOf(const std::string& output, const std::string& path) {
    return std::filesystem::path(path).lexically_relative(real_folders_.Of(FolderOf(output)));
  }

  absl::Status Claim(const std::string& path, size_t job) {
    const std::string place = JoinPath(real_folders_.Of(FolderOf(path)), BaseName(path));
    if (const auto [owner, is_new] = claims_.emplace(place, job); !is_new) {
      return absl::InvalidArgumentError(absl::StrCat(files_.inputs[owner->second].path, " and ",
                                                     files_.inputs[job].path,
                                                     " would both be written to ", path));
    }
    const std::optional<PathStatus> status = StatPath(place);
    if (!status) return absl::OkStatus();
    if (const auto input = inputs_.find(status->id); input != inputs_.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", path, " would overwrite the input ", input->second));
    }
    if (!status->regular()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", path, " exists and is not a regular file"));
    }
    // /dev/stdout leads to a regular file when stdout is redirected, and the link would be
    // replaced.
    if (IsOpenAs(STDOUT_FILENO, status->id) || IsOpenAs(STDERR_FILENO, status->id)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the output ", path, " is this command's stdout or stderr; give -o a file of its own"));
    }
    return absl::OkStatus();
  }

  const std::string& output_;
  const std::optional<PathStatus> output_status_;
  const PoolSettings& settings_;
  BatchFiles files_;

  std::map<FileId, std::string> inputs_;
  std::set<std::pair<FileId, std::string>> added_;
  RealPaths real_folders_;
  std::map<std::string, size_t> claims_;
};

}  // namespace

absl::StatusOr<BatchFiles> DiscoverFiles(std::span<const std::string> inputs,
                                         std::span<const std::string> also_read,
                                         const std::string& output, const PoolSettings& settings) {
  FileDiscovery discovery(output, settings);
  ADAPTPOOL_RETURN_IF_ERROR(settings.joins() ? discovery.AddJoinedInputs(inputs)
                                             : discovery.AddInputs(inputs));
  for (const std::string& path : also_read) discovery.Protect(path);
  return std::move(discovery).Finish();
}

}  // namespace adaptpool::cli
