// The record of what the command wrote in one folder: a hidden file for each user, with a line for
// each output. A line has "v1" and then the fields of a RecordEntry, between tabs, with C escapes.
//
// A line is added before its file gets its name, and counts only while that file has the line's
// digest. So a kill leaves no output unrecorded, and a line that is stale, torn or made up proves
// nothing about any file.

#ifndef ADAPTPOOL_CLIENT_CLI_DISK_OUTPUT_RECORD_H_
#define ADAPTPOOL_CLIENT_CLI_DISK_OUTPUT_RECORD_H_

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "adaptpool/result_fields.h"
#include "client/cli/disk/file.h"

namespace adaptpool::cli {

inline constexpr const char* kNamesSuffix = ".names.txt";

// What sets a result's tensor apart in the name of a file or a member, such as ".indices". The
// output has none.
std::string SuffixOf(const ResultField& field);

// What is left of `name` without such a suffix, if it ends in one.
std::optional<std::string> WithoutTensorSuffix(const std::string& name);

// "y.npy" with the suffix ".0" is "y.0.npy". kNamesSuffix takes the extension's place.
std::string WithSuffix(const std::string& path, const std::string& suffix);

struct RecordEntry {
  std::string content;  // The digest of the file.
  std::string origin;   // The digest of all that decides the content: the input and the settings.
  std::string input;    // Its path from the output's real folder.
  // The file is WithSuffix(name, suffix). The outputs of one input share `name`.
  std::string name;
  std::string suffix;
};

class OutputRecord {
 public:
  // A record that is missing or cannot be read is empty.
  explicit OutputRecord(std::string folder, const std::string& name = OwnName());

  // The name of this user's record, and what the names of all start with.
  static std::string OwnName();
  static std::string NamePrefix();

  // Safe beside other threads and processes. The record is public only while all its outputs are,
  // since a digest gives a small file away.
  static absl::Status Append(const std::string& folder, std::span<const RecordEntry> entries,
                             bool is_public, bool sync);

  // The entry that shows that the command wrote this file as it is now, or null. Reads the file.
  const RecordEntry* Prove(const std::string& file_name);

  // Whether the file is an output whose input is still there, below the real path `root`.
  bool IsMadeFromFileIn(const std::string& file_name, const std::string& root);

  // The files that have been written for `name`, whatever became of them.
  const std::set<std::string>& FilesOf(const std::string& name) { return files_of_[name]; }

  // Readies the record for Append: drops the lines that Prove found stale, once they are most of
  // it, and parts it from any file that it is a link to.
  void Compact();

 private:
  void AddLine(const std::string& line);

  std::string folder_;
  std::string real_folder_;
  std::string path_;
  std::optional<PathStatus> status_;  // When it was read.
  int64_t lines_ = 0;
  std::map<std::string, std::vector<RecordEntry>> entries_;  // By file name, the oldest first.
  std::map<std::string, std::set<std::string>> files_of_;
};

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_DISK_OUTPUT_RECORD_H_
