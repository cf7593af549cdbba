// Files that appear whole or not at all.
//
// Where the file system allows it (O_TMPFILE), a file has no name while it is written, so not even
// kill -9 leaves anything behind. Elsewhere it has a hidden temporary name, and is locked for as
// long as its writer lives, which tells it from one that was abandoned.

#ifndef ADAPTPOOL_CLIENT_CLI_DISK_OUTPUT_FILE_H_
#define ADAPTPOOL_CLIENT_CLI_DISK_OUTPUT_FILE_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/disk/file.h"

namespace adaptpool::cli {

// Starts the names of temporary files and records.
inline constexpr const char* kOwnFilePrefix = ".adaptpool-";

// Who, besides its owner, may read a file that is made from others.
struct Readers {
  // Leaves those who may read `input` too.
  void Narrow(const PathStatus& input);

  bool everyone = true;
  std::optional<gid_t> group;  // If not everyone.
};

class OutputFile {
 public:
  // Makes the missing folders of `path`. The file vanishes unless it is published. It has the
  // permission bits of a new file or of the one that it is to replace, less those beyond `readers`.
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path,
                                                            const Readers& readers);

  // A file beside `path` that vanishes when it is closed.
  static absl::StatusOr<std::unique_ptr<ByteStore>> CreateScratch(const std::string& path);

  // Gives the files of one result their names, in order. Not even a kill leaves a new file beside
  // an old one: the first replaces what is there in one step, but only after the others' old files,
  // last first, and then the `outdated` ones are gone. After a failure, no new file stays.
  static absl::Status Publish(std::span<const std::unique_ptr<OutputFile>> files,
                              std::span<const std::string> outdated = {});

  // For a process that is about to end: lets calls of Publish finish, removes all temporary names,
  // and blocks for ever whoever would make or publish another file.
  static void AbandonAll();

  // Removes the temporary files that killed writers left in a folder.
  static void RemoveAbandoned(const std::string& folder);

  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  DiskFile& file() { return *file_; }

 private:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}

  // These return 0 or an errno value.
  int Open(const Readers& readers, const std::string& name_in_errors);
  int PrepareName();
  int TakeName();

  static absl::StatusOr<std::unique_ptr<OutputFile>> CreateAs(const std::string& path,
                                                              const Readers& readers,
                                                              const std::string& name_in_errors);

  std::string path_;
  std::string temporary_path_;  // Empty while the file has no name, and once it has its own.
  std::unique_ptr<DiskFile> file_;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_DISK_OUTPUT_FILE_H_
