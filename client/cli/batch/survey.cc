#include "client/cli/batch/survey.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "client/cli/disk/file.h"

namespace adaptpool::cli {
namespace {

// Tells files apart whatever their paths are: the device and the inode.
using FileId = std::pair<dev_t, ino_t>;

struct PathStatus {
  FileId id;
  bool folder;
  bool regular;
  int64_t size;
};

// Follows links. On failure, errno says why.
std::optional<PathStatus> StatPath(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return PathStatus{{status.st_dev, status.st_ino},
                    S_ISDIR(status.st_mode),
                    S_ISREG(status.st_mode),
                    status.st_size};
}

bool IsOpenAs(int descriptor, FileId id) {
  struct stat status = {};
  return fstat(descriptor, &status) == 0 && FileId(status.st_dev, status.st_ino) == id;
}

// The folders that hold `folder`, up to the root.
std::vector<FileId> FoldersAbove(std::string folder) {
  std::vector<FileId> above;
  while (true) {
    folder += "/..";
    const std::optional<PathStatus> parent = StatPath(folder);
    if (!parent || (!above.empty() && parent->id == above.back())) return above;
    above.push_back(parent->id);
  }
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

// "y.npy" with the suffix ".0" is "y.0.npy".
std::string WithSuffix(const std::string& path, const std::string& suffix, const Format& format) {
  if (suffix.empty()) return path;
  if (FormatOfName(path) == nullptr) return absl::StrCat(path, suffix, format.extension);
  return std::string(path).insert(path.size() - std::strlen(format.extension), suffix);
}

absl::StatusOr<const Format*> FormatOfFile(const std::string& path) {
  if (const Format* format = FormatOfName(path)) return format;
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, File::OpenForReading(path));
  ADAPTPOOL_ASSIGN_OR_RETURN(const Format* format, FormatOfContent(*file));
  // A .pt file starts like a .npz file, and is best refused for what it is.
  ADAPTPOOL_RETURN_IF_ERROR(format->open(*file).status());
  return format;
}

class Surveyor {
 public:
  Surveyor(const std::string& output, const PoolSettings& settings)
      : output_(output), output_status_(StatPath(output)), settings_(settings) {}

  absl::Status AddInputs(std::span<const std::string> inputs) {
    const std::optional<PathStatus> first = StatPath(inputs.front());
    const bool must_be_folder = inputs.size() > 1 || (first && first->folder);
    into_folder_ =
        must_be_folder || output_.ends_with('/') || (output_status_ && output_status_->folder);
    if (must_be_folder && output_status_ && !output_status_->folder) {
      return absl::InvalidArgumentError(absl::StrCat(
          "-o ", output_, " is a file, but a folder or several inputs need a folder to go to"));
    }
    survey_.writable = CheckWritable(into_folder_ ? output_ : FolderOf(output_));
    for (const std::string& input : inputs) {
      const std::optional<PathStatus> status = StatPath(input);
      if (!status) {
        Refuse(input, SystemError("open it", errno));
      } else if (status->folder) {
        AddFolder(input, status->id);
      } else {
        AddFile(input, *status, into_folder_ ? JoinPath(output_, BaseName(input)) : output_);
      }
    }
    return into_folder_ || survey_.jobs.empty() ? absl::OkStatus() : CheckOutputFormat();
  }

  void Protect(const std::string& path) {
    if (const std::optional<PathStatus> status = StatPath(path)) inputs_.emplace(status->id, path);
  }

  absl::StatusOr<Survey> Finish() && {
    for (FileJob& job : survey_.jobs) {
      job.outputs_exist = true;
      for (const std::string& path : job.outputs) ADAPTPOOL_RETURN_IF_ERROR(Claim(path, job));
      for (const std::string& path : job.indices) ADAPTPOOL_RETURN_IF_ERROR(Claim(path, job));
    }
    if (!settings_.indices()) {
      for (FileJob& job : survey_.jobs) FindStaleIndices(job);
    }
    return std::move(survey_);
  }

 private:
  void Refuse(const std::string& path, const absl::Status& why) {
    survey_.failures.push_back(InContext(path, why));
  }

  void AddFolder(const std::string& folder, FileId id) {
    const int64_t before = seen_;
    const size_t failures_before = survey_.failures.size();
    open_folders_ = FoldersAbove(folder);
    Walk(folder, id, output_);
    if (seen_ == before && survey_.failures.size() == failures_before) {
      Refuse(folder, absl::NotFoundError("it holds no .npy, .npz or .safetensors files to pool"));
    }
  }

  void Walk(const std::string& folder, FileId id, const std::string& output_folder) {
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(folder);
    if (!names.ok()) return Refuse(folder, names.status());
    open_folders_.push_back(id);
    for (const std::string& name : *names) {
      Visit(name, JoinPath(folder, name), JoinPath(output_folder, name));
    }
    open_folders_.pop_back();
  }

  void Visit(const std::string& name, const std::string& path, const std::string& output) {
    if (name.starts_with('.')) {
      ++survey_.passed_over;
      return;
    }
    const bool wanted = FormatOfName(name) != nullptr &&
                        !absl::EndsWithIgnoreCase(name, absl::StrCat(kIndicesSuffix, ".npy"));
    const std::optional<PathStatus> status = StatPath(path);
    if (status && status->folder) {
      if (std::ranges::count(open_folders_, status->id) > 0) {
        survey_.notes.push_back(path + ": passed over, as it links to a folder that holds it");
        ++survey_.passed_over;
      } else if (output_status_ && status->id == output_status_->id) {
        survey_.notes.push_back(
            path + ": not read, as it is the output folder; its files may be replaced");
      } else {
        Walk(path, status->id, output);
      }
    } else if (!status && (wanted || (errno != ENOENT && errno != ELOOP))) {
      Refuse(path, SystemError("open it", errno));
    } else if (wanted) {
      AddFile(path, *status, output);
    } else {
      ++survey_.passed_over;
    }
  }

  void AddFile(const std::string& input, const PathStatus& status, const std::string& output) {
    ++seen_;
    inputs_.emplace(status.id, input);
    if (!added_.emplace(status.id, output).second) return;  // The same file, named twice.
    const absl::StatusOr<const Format*> format = FormatOfFile(input);
    if (!format.ok()) return Refuse(input, format.status());

    FileJob job{.input = input, .input_bytes = status.size, .format = *format};
    if (job.format->archive) {
      job.outputs = {output};
    } else {
      for (size_t level = 0; level < settings_.specs.size(); ++level) {
        const std::string suffix = settings_.LevelSuffix(level);
        job.outputs.push_back(WithSuffix(output, suffix, *job.format));
        if (!settings_.indices()) continue;
        job.indices.push_back(WithSuffix(output, suffix + kIndicesSuffix, *job.format));
      }
    }
    survey_.jobs.push_back(std::move(job));
  }

  absl::Status CheckOutputFormat() const {
    const FileJob& job = survey_.jobs.front();
    const Format* named = FormatOfName(output_);
    if (named == nullptr || named == job.format) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("-o ", output_, " must end in ",
                                                   job.format->extension, ": the output has the ",
                                                   "format of the input, ", job.input));
  }

  // One spelling for each place, also where links lead two paths to it.
  std::string Place(const std::string& path) {
    const std::string folder = FolderOf(path);
    auto [entry, is_new] = real_folders_.try_emplace(folder);
    if (is_new) {
      std::error_code error;
      entry->second = std::filesystem::weakly_canonical(folder, error).string();
      if (error) entry->second = folder;
      if (into_folder_ && StatPath(folder)) survey_.output_folders.insert(folder);
    }
    return JoinPath(entry->second, BaseName(path));
  }

  absl::Status Claim(const std::string& path, FileJob& job) {
    const std::string place = Place(path);
    if (const auto [owner, is_new] = claims_.emplace(place, &job); !is_new) {
      return absl::InvalidArgumentError(absl::StrCat(owner->second->input, " and ", job.input,
                                                     " would both be written to ", path));
    }
    const std::optional<PathStatus> status = StatPath(place);
    job.outputs_exist = job.outputs_exist && status && status->regular;
    if (!status) return absl::OkStatus();
    if (const auto input = inputs_.find(status->id); input != inputs_.end()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output ", path, " would overwrite the input ", input->second));
    }
    if (!status->regular) {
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

  void FindStaleIndices(FileJob& job) {
    if (job.format->archive) return;
    for (const std::string& output : job.outputs) {
      const std::string path = WithSuffix(output, kIndicesSuffix, *job.format);
      const std::optional<PathStatus> status = StatPath(path);
      if (!status || !status->regular) continue;
      if (inputs_.contains(status->id) || claims_.contains(Place(path))) continue;
      if (StatPath(output)) {
        job.stale_indices.push_back(path);
      } else {
        survey_.notes.push_back(absl::StrCat(path, " is from before, and is not about ", output));
      }
    }
  }

  const std::string& output_;
  const std::optional<PathStatus> output_status_;
  const PoolSettings& settings_;
  bool into_folder_ = false;
  Survey survey_;

  int64_t seen_ = 0;
  std::vector<FileId> open_folders_;
  std::map<FileId, std::string> inputs_;
  std::set<std::pair<FileId, std::string>> added_;
  std::map<std::string, std::string> real_folders_;
  std::map<std::string, const FileJob*> claims_;
};

}  // namespace

absl::StatusOr<Survey> SurveyInputs(std::span<const std::string> inputs,
                                    std::span<const std::string> also_read,
                                    const std::string& output, const PoolSettings& settings) {
  Surveyor surveyor(output, settings);
  ADAPTPOOL_RETURN_IF_ERROR(surveyor.AddInputs(inputs));
  for (const std::string& path : also_read) surveyor.Protect(path);
  return std::move(surveyor).Finish();
}

}  // namespace adaptpool::cli
