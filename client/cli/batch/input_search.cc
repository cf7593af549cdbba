#include "client/cli/batch/input_search.h"

#include <fnmatch.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/console.h"
#include "client/cli/disk/output_record.h"

namespace adaptpool::cli {
namespace {

// Counts are also a kind of data, so only an output beside them marks them as a part of it.
bool IsIndicesOrCounts(const std::string& path) {
  if (absl::EndsWithIgnoreCase(path, ".indices.npy")) return true;
  if (!absl::EndsWithIgnoreCase(path, ".npy")) return false;
  const size_t dot = path.rfind('.');
  const std::optional<std::string> stem = WithoutTensorSuffix(path.substr(0, dot));
  return stem && StatPath(*stem + path.substr(dot));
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

// "./a//b/" is "a/b".
std::string PlainSpelling(const std::string& path) {
  return (std::filesystem::path(path).lexically_normal() / "").parent_path();
}

// Whether a glob matches the last parts of `path`, as many as it has itself.
bool MatchesEnd(std::span<const std::string> globs, const std::string& path) {
  for (size_t start = 0;; ++start) {
    for (const std::string& glob : globs) {
      if (fnmatch(glob.c_str(), path.c_str() + start, FNM_PATHNAME) == 0) return true;
    }
    start = path.find('/', start);
    if (start == std::string::npos) return false;
  }
}

class InputSearch {
 public:
  InputSearch(std::span<const std::string> excluded, const std::string& output, BatchFiles& files,
              absl::FunctionRef<void(const FoundFile&)> take)
      : output_status_(StatPath(output)), files_(files), take_(take) {
    for (const std::string& glob : excluded) excluded_.push_back(PlainSpelling(glob));
  }

  void Search(std::span<const std::string> arguments) {
    for (const std::string& argument : arguments) {
      // Several may be from the shell's own glob, but the only one is certainly meant.
      if (arguments.size() > 1 && IsExcluded(argument)) {
        ++files_.passed_over;
      } else if (const std::optional<PathStatus> status = StatPath(argument); !status) {
        Refuse(argument, SystemError("open it", errno));
      } else if (status->folder()) {
        SearchFolder(argument, status->id);
      } else {
        ++seen_;
        take_({argument, *status, real_folders_.Of(FolderOf(argument)), BaseName(argument)});
      }
    }
    if (seen_ == 0 && files_.failures.empty()) {
      files_.failures.push_back(absl::NotFoundError("--exclude leaves no input to pool"));
    }
  }

 private:
  void Refuse(const std::string& path, const absl::Status& why) {
    files_.failures.push_back(InContext(path, why));
  }

  bool IsExcluded(const std::string& path) const {
    return !excluded_.empty() && MatchesEnd(excluded_, PlainSpelling(path));
  }

  void SearchFolder(const std::string& folder, FileId id) {
    const int64_t before = seen_;
    const size_t failures_before = files_.failures.size();
    root_ = real_folders_.Of(folder);
    open_folders_ = FoldersAbove(folder);
    earlier_outputs_.clear();
    Walk(folder, id, "");
    if (!earlier_outputs_.empty()) {
      files_.passed_over += std::ssize(earlier_outputs_);
      files_.notes.push_back(
          absl::StrCat(folder, ": passed over ", Counted(std::ssize(earlier_outputs_), "output"),
                       " made from its own files, such as ", earlier_outputs_.front()));
    }
    if (seen_ == before && files_.failures.size() == failures_before) {
      Refuse(folder, absl::NotFoundError(
                         absl::StrCat("it holds no .npy, .npz or .safetensors files to pool",
                                      excluded_.empty() ? "" : " that --exclude leaves")));
    }
  }

  // `prefix` leads from the root to the folder's entries.
  void Walk(const std::string& folder, FileId id, const std::string& prefix) {
    const absl::StatusOr<std::vector<std::string>> names = ListFolder(folder);
    if (!names.ok()) return Refuse(folder, names.status());
    open_folders_.push_back(id);
    std::vector<OutputRecord> records;  // Every user's.
    for (const std::string& name : *names) {
      if (name.starts_with(OutputRecord::NamePrefix())) records.emplace_back(folder, name);
    }
    for (const std::string& name : *names) {
      if (std::ranges::any_of(records, [&](OutputRecord& record) {
            return record.IsMadeFromFileIn(name, root_);
          })) {
        earlier_outputs_.push_back(JoinPath(folder, name));
      } else if (!name.starts_with(kOwnFilePrefix)) {
        Visit(name, JoinPath(folder, name), prefix + name);
      }
    }
    open_folders_.pop_back();
  }

  void Visit(const std::string& name, const std::string& path, const std::string& below_root) {
    if (name.starts_with('.') || IsExcluded(path)) {
      ++files_.passed_over;
      return;
    }
    const bool wanted = FormatOfName(name) != nullptr && !IsIndicesOrCounts(path);
    const std::optional<PathStatus> status = StatPath(path);
    if (status && status->folder()) {
      if (std::ranges::count(open_folders_, status->id) > 0) {
        files_.notes.push_back(path + ": passed over, as it links to a folder that holds it");
        ++files_.passed_over;
      } else if (output_status_ && status->id == output_status_->id) {
        files_.notes.push_back(path + ": not read, as it is the output folder");
      } else {
        Walk(path, status->id, below_root + "/");
      }
    } else if (!status && (wanted || (errno != ENOENT && errno != ELOOP))) {
      Refuse(path, SystemError("open it", errno));
    } else if (wanted) {
      ++seen_;
      take_({path, *status, root_, below_root});
    } else {
      ++files_.passed_over;
    }
  }

  const std::optional<PathStatus> output_status_;
  BatchFiles& files_;
  absl::FunctionRef<void(const FoundFile&)> take_;
  std::vector<std::string> excluded_;

  int64_t seen_ = 0;
  std::string root_;
  std::vector<std::string> earlier_outputs_;
  std::vector<FileId> open_folders_;
  RealPaths real_folders_;
};

}  // namespace

void SearchInputs(std::span<const std::string> arguments, std::span<const std::string> excluded,
                  const std::string& output, BatchFiles& files,
                  absl::FunctionRef<void(const FoundFile&)> take) {
  InputSearch(excluded, output, files, take).Search(arguments);
}

}  // namespace adaptpool::cli
