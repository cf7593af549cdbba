#include "client/cli/batch/file_discovery.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "client/cli/console.h"
#include "client/cli/disk/output_record.h"

namespace adaptpool::cli {
namespace {

bool IsOpenAs(int descriptor, FileId id) {
  const std::optional<PathStatus> status = StatDescriptor(descriptor);
  return status && status->id == id;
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

absl::StatusOr<const Format*> FormatOfFile(const std::string& path) {
  if (const Format* format = FormatOfName(path)) return format;
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<File> file, File::OpenForReading(path));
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
          "-o ", output_, " is a file, but a folder or several inputs need a folder to go to"));
    }
    if (must_be_folder && !output_status_ && FormatOfName(output_) != nullptr) {
      return absl::InvalidArgumentError(absl::StrCat(
          "-o ", output_, " names a file, but a folder or several inputs need a folder to go to; ",
          "for a folder of that name, end it with a slash"));
    }
    // One output file gets no hidden file beside it, unless a later run is to rely on that.
    files_.recorded = files_.into_folder || settings_.skip_existing;
    files_.writable = CheckWritable(files_.into_folder ? output_ : FolderOf(output_));
    for (const std::string& input : inputs) {
      const std::optional<PathStatus> status = StatPath(input);
      if (!status) {
        Refuse(input, SystemError("open it", errno));
      } else if (status->folder()) {
        root_ = input;
        AddFolder(input, status->id);
      } else {
        root_ = FolderOf(input);
        AddFile(input, *status, files_.into_folder ? JoinPath(output_, BaseName(input)) : output_);
      }
    }
    return files_.into_folder || files_.jobs.empty() ? absl::OkStatus() : CheckOutputFormat();
  }

  void Protect(const std::string& path) {
    const std::optional<PathStatus> status = StatPath(path);
    if (!status) return;
    inputs_.emplace(status->id, path);
    for (FileJob& job : files_.jobs) job.readers.Narrow(*status);
  }

  absl::StatusOr<BatchFiles> Finish() && {
    for (FileJob& job : files_.jobs) {
      for (OutputPath& output : job.outputs) {
        ADAPTPOOL_RETURN_IF_ERROR(Claim(output.path, job));
        output.found = StatLink(output.path);
        if (output.found) files_.files_in_use.insert(output.found->id);
      }
    }
    for (const auto& [id, path] : inputs_) files_.files_in_use.insert(id);
    return std::move(files_);
  }

 private:
  void Refuse(const std::string& path, const absl::Status& why) {
    files_.failures.push_back(InContext(path, why));
  }

  void AddFolder(const std::string& folder, FileId id) {
    const int64_t before = seen_;
    const size_t failures_before = files_.failures.size();
    open_folders_ = FoldersAbove(folder);
    earlier_outputs_.clear();
    Walk(folder, id, output_);
    if (!earlier_outputs_.empty()) {
      files_.passed_over += std::ssize(earlier_outputs_);
      files_.notes.push_back(
          absl::StrCat(folder, ": passed over ", Counted(std::ssize(earlier_outputs_), "output"),
                       " made from its own files, such as ", earlier_outputs_.front()));
    }
    if (seen_ == before && files_.failures.size() == failures_before) {
      Refuse(folder, absl::NotFoundError("it holds no .npy, .npz or .safetensors files to pool"));
    }
  }

  void Walk(const std::string& folder, FileId id, const std::string& output_folder) {
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(folder);
    if (!names.ok()) return Refuse(folder, names.status());
    open_folders_.push_back(id);
    std::vector<OutputRecord> records;  // Every user's.
    for (const std::string& name : *names) {
      if (name.starts_with(OutputRecord::NamePrefix())) records.emplace_back(folder, name);
    }
    for (const std::string& name : *names) {
      if (std::ranges::any_of(records, [&](OutputRecord& record) {
            return record.IsMadeFromFileIn(name, RealFolder(root_));
          })) {
        earlier_outputs_.push_back(JoinPath(folder, name));
      } else if (!name.starts_with(kOwnFilePrefix)) {
        Visit(name, JoinPath(folder, name), JoinPath(output_folder, name));
      }
    }
    open_folders_.pop_back();
  }

  void Visit(const std::string& name, const std::string& path, const std::string& output) {
    if (name.starts_with('.')) {
      ++files_.passed_over;
      return;
    }
    const bool wanted = FormatOfName(name) != nullptr &&
                        !absl::EndsWithIgnoreCase(name, absl::StrCat(kIndicesSuffix, ".npy"));
    const std::optional<PathStatus> status = StatPath(path);
    if (status && status->folder()) {
      if (std::ranges::count(open_folders_, status->id) > 0) {
        files_.notes.push_back(path + ": passed over, as it links to a folder that holds it");
        ++files_.passed_over;
      } else if (output_status_ && status->id == output_status_->id) {
        files_.notes.push_back(path + ": not read, as it is the output folder");
      } else {
        Walk(path, status->id, output);
      }
    } else if (!status && (wanted || (errno != ENOENT && errno != ELOOP))) {
      Refuse(path, SystemError("open it", errno));
    } else if (wanted) {
      AddFile(path, *status, output);
    } else {
      ++files_.passed_over;
    }
  }

  void AddFile(const std::string& input, const PathStatus& status, const std::string& output) {
    ++seen_;
    inputs_.emplace(status.id, input);
    if (!added_.emplace(status.id, output).second) return;  // The same file, named twice.
    const absl::StatusOr<const Format*> format = FormatOfFile(input);
    if (!format.ok()) return Refuse(input, format.status());

    FileJob job{.input = input,
                .input_status = status,
                .format = *format,
                .output = output,
                .guarded = files_.into_folder && !settings_.overwrite,
                .input_from_output = InputFromOutput(input, output)};
    job.readers.Narrow(status);
    const auto add = [&](const std::string& suffix) {
      job.outputs.push_back({.path = WithSuffix(output, suffix), .suffix = suffix});
    };
    if (job.format->archive) {
      add("");
    } else {
      const size_t levels = settings_.specs.size();
      for (size_t level = 0; level < levels; ++level) add(settings_.LevelSuffix(level));
      for (size_t level = 0; level < levels && settings_.indices(); ++level) {
        add(settings_.LevelSuffix(level) + kIndicesSuffix);
      }
    }
    if (files_.into_folder) files_.output_folders.insert(FolderOf(output));
    files_.jobs.push_back(std::move(job));
  }

  absl::Status CheckOutputFormat() const {
    const FileJob& job = files_.jobs.front();
    const Format* named = FormatOfName(output_);
    if (named == nullptr || named == job.format) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("-o ", output_, " must end in ",
                                                   job.format->extension, ": the output has the ",
                                                   "format of the input, ", job.input));
  }

  const std::string& RealFolder(const std::string& folder) {
    auto [entry, is_new] = real_folders_.try_emplace(folder);
    if (is_new) entry->second = RealPath(folder);
    return entry->second;
  }

  // Links below the root stay as they are, since what they lead to counts as the root's own.
  std::string InputFromOutput(const std::string& input, const std::string& output) {
    using Path = std::filesystem::path;
    const std::string below =
        input.starts_with(JoinPath(root_, "")) ? input.substr(root_.size()) : input;
    return Path(RealFolder(root_) + "/" + below)
        .lexically_normal()
        .lexically_relative(RealFolder(FolderOf(output)));
  }

  absl::Status Claim(const std::string& path, const FileJob& job) {
    const std::string place = JoinPath(RealFolder(FolderOf(path)), BaseName(path));
    if (const auto [owner, is_new] = claims_.emplace(place, &job); !is_new) {
      return absl::InvalidArgumentError(absl::StrCat(owner->second->input, " and ", job.input,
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

  int64_t seen_ = 0;
  std::string root_;  // The argument at hand, or its folder if it is a file.
  std::vector<std::string> earlier_outputs_;
  std::vector<FileId> open_folders_;
  std::map<FileId, std::string> inputs_;
  std::set<std::pair<FileId, std::string>> added_;
  std::map<std::string, std::string> real_folders_;
  std::map<std::string, const FileJob*> claims_;
};

}  // namespace

absl::StatusOr<BatchFiles> DiscoverFiles(std::span<const std::string> inputs,
                                         std::span<const std::string> also_read,
                                         const std::string& output, const PoolSettings& settings) {
  FileDiscovery discovery(output, settings);
  ADAPTPOOL_RETURN_IF_ERROR(discovery.AddInputs(inputs));
  for (const std::string& path : also_read) discovery.Protect(path);
  return std::move(discovery).Finish();
}

}  // namespace adaptpool::cli
