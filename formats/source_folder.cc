#include "formats/source_folder.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "formats/disk_file.h"

namespace adaptpool {

absl::Status AddSourceFolder(const std::string& text, SourceFolders& folders) {
  const size_t equals = text.find('=');
  const std::string name = text.substr(0, equals);
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (equals == std::string::npos || name.empty() || !std::ranges::all_of(name, is_allowed)) {
    return absl::InvalidArgumentError("NAME=DIR, with a name of letters, digits, - and _");
  }
  const std::string folder = text.substr(equals + 1);
  if (const std::optional<PathStatus> status = StatPath(folder); !status || !status->folder()) {
    return absl::InvalidArgumentError("NAME=DIR, with a folder that exists");
  }
  if (folders.emplace(name, folder).second) return absl::OkStatus();
  return absl::InvalidArgumentError("the only source named " + name);
}

}  // namespace adaptpool
