#include "client/cli/disk/output_record.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "adaptpool/status_macros.h"
#include "client/cli/disk/digest.h"
#include "client/cli/disk/output_file.h"

namespace adaptpool::cli {
namespace {

constexpr const char* kRecordVersion = "v1";
// More than an escaped path and name need.
constexpr size_t kLongestRecordLine = 32768;

// The newline comes first, to end a line that a kill has torn.
std::string RecordLines(std::span<const RecordEntry> entries) {
  std::string lines;
  for (const RecordEntry& entry : entries) {
    absl::StrAppend(&lines, "\n", kRecordVersion, "\t", entry.content, "\t", entry.origin, "\t",
                    absl::CEscape(entry.input), "\t", absl::CEscape(entry.name), "\t",
                    entry.suffix);
  }
  return lines;
}

bool IsOutputSuffix(const std::string& suffix) {
  if (suffix == kNamesSuffix) return true;
  const std::string rest = WithoutTensorSuffix(suffix).value_or(suffix);
  unsigned level = 0;
  return rest.empty() || (rest.starts_with('.') && absl::SimpleAtoi(rest.substr(1), &level));
}

// The lock stands in for O_APPEND, which NFS lacks, and keeps a line from going to a record that
// Compact is replacing.
absl::StatusOr<std::unique_ptr<DiskFile>> LockRecord(const std::string& path, mode_t mode) {
  while (true) {
    const int descriptor =
        open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, mode);
    if (descriptor < 0) return SystemError("write " + path, errno);
    auto file = std::make_unique<DiskFile>(descriptor, path);
    flock(descriptor, LOCK_EX);
    const std::optional<PathStatus> named = StatLink(path);
    if (!named) return SystemError("write " + path, errno);
    if (named->id == file->status().id) return file;
  }
}

}  // namespace

std::string SuffixOf(const ResultField& field) {
  return field.request == nullptr ? "" : absl::StrCat(".", field.name);
}

std::optional<std::string> WithoutTensorSuffix(const std::string& name) {
  for (const ResultField& field : kResultFields) {
    const std::string suffix = SuffixOf(field);
    if (!suffix.empty() && name.ends_with(suffix))
      return name.substr(0, name.size() - suffix.size());
  }
  return std::nullopt;
}

std::string WithSuffix(const std::string& path, const std::string& suffix) {
  if (suffix.empty()) return path;
  if (suffix == kNamesSuffix) return path.substr(0, path.rfind('.')) + suffix;
  const std::string extension = ".npy";
  if (!absl::EndsWithIgnoreCase(path, extension)) return absl::StrCat(path, suffix, extension);
  return std::string(path).insert(path.size() - extension.size(), suffix);
}

std::string OutputRecord::NamePrefix() { return absl::StrCat(kOwnFilePrefix, "outputs-"); }
std::string OutputRecord::OwnName() { return absl::StrCat(NamePrefix(), geteuid()); }

OutputRecord::OutputRecord(std::string folder, const std::string& name)
    : folder_(std::move(folder)), path_(JoinPath(folder_, name)), status_(StatLink(path_)) {
  if (!status_ || !status_->regular()) return;
  real_folder_ = RealPath(folder_);
  const absl::StatusOr<std::unique_ptr<DiskFile>> file = DiskFile::OpenForReading(path_);
  if (!file.ok()) return;
  std::string line;
  ForEachChunk(**file, [&](int64_t, std::span<const std::byte> chunk) {
    for (const std::byte byte : chunk) {
      if (byte == std::byte{'\n'}) {
        AddLine(std::exchange(line, ""));
      } else if (line.size() < kLongestRecordLine) {
        line += static_cast<char>(byte);
      }
    }
    return absl::OkStatus();
  }).IgnoreError();
  AddLine(line);
}

void OutputRecord::AddLine(const std::string& line) {
  if (line.empty()) return;
  ++lines_;
  const std::vector<std::string> fields = absl::StrSplit(line, '\t');
  if (fields.size() != 6 || fields[0] != kRecordVersion) return;
  RecordEntry entry{.content = fields[1], .origin = fields[2], .suffix = fields[5]};
  if (!absl::CUnescape(fields[3], &entry.input) || !absl::CUnescape(fields[4], &entry.name) ||
      !IsOutputSuffix(entry.suffix)) {
    return;
  }
  const std::string file_name = WithSuffix(entry.name, entry.suffix);
  files_of_[entry.name].insert(file_name);
  entries_[file_name].push_back(std::move(entry));
}

absl::Status OutputRecord::Append(const std::string& folder, std::span<const RecordEntry> entries,
                                  bool is_public, bool sync) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::unique_ptr<DiskFile> file,
                             LockRecord(JoinPath(folder, OwnName()), is_public ? 0644 : 0600));
  if (!is_public) fchmod(file->descriptor(), 0600);
  ADAPTPOOL_RETURN_IF_ERROR(file->Write(file->status().size, BytesOf(RecordLines(entries))));
  flock(file->descriptor(), LOCK_UN);
  return sync ? file->Sync() : absl::OkStatus();
}

const RecordEntry* OutputRecord::Prove(const std::string& file_name) {
  const auto found = entries_.find(file_name);
  if (found == entries_.end()) return nullptr;
  const std::string path = JoinPath(folder_, file_name);
  const std::optional<PathStatus> status = StatLink(path);
  absl::StatusOr<std::string> content = absl::NotFoundError("");
  // In a folder that others can write to, a record speaks only for its owner's files.
  if (status && status->regular() && status->owner == status_->owner) {
    const absl::StatusOr<std::unique_ptr<DiskFile>> file = DiskFile::OpenForReading(path);
    content = file.ok() ? DigestOfContent(**file) : file.status();
    if (!content.ok()) return nullptr;  // It may be readable next time, so its lines stay.
  }
  std::vector<RecordEntry>& entries = found->second;
  std::erase_if(entries, [&](const RecordEntry& entry) {
    return !content.ok() || entry.content != *content;
  });
  if (entries.empty()) return nullptr;
  entries.erase(entries.begin(), entries.end() - 1);
  return &entries.back();
}

bool OutputRecord::IsMadeFromFileIn(const std::string& file_name, const std::string& root) {
  const auto within = [&](const RecordEntry& entry) {
    const std::string input =
        (std::filesystem::path(real_folder_) / entry.input).lexically_normal();
    return input.starts_with(JoinPath(root, "")) && StatPath(input);
  };
  const auto found = entries_.find(file_name);
  if (found == entries_.end() || std::ranges::none_of(found->second, within)) return false;
  const RecordEntry* entry = Prove(file_name);
  return entry != nullptr && within(*entry);
}

void OutputRecord::Compact() {
  // A copy of someone else's lines would pass for this user's own.
  if (!status_ || status_->owner != geteuid()) return;
  int64_t kept = 0;
  for (const auto& [file_name, entries] : entries_) kept += std::ssize(entries);
  absl::StatusOr<std::unique_ptr<DiskFile>> lock;
  if (status_->regular() && status_->links == 1) {
    if (2 * kept >= lines_) return;
    lock = LockRecord(path_, 0600);
    if (!lock.ok() || !(*lock)->status().IsUnchangedSince(*status_)) return;
  }
  std::string lines;
  for (const auto& [file_name, entries] : entries_) lines += RecordLines(entries);
  // After a failure, the old record serves as well.
  const absl::StatusOr<std::unique_ptr<OutputFile>> file = OutputFile::Create(path_, Readers());
  if (file.ok() && (*file)->file().Write(0, BytesOf(lines)).ok() && (*file)->file().Sync().ok()) {
    OutputFile::Publish({&*file, 1}).IgnoreError();
  }
}

}  // namespace adaptpool::cli
