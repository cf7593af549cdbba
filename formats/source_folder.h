#ifndef ADAPTPOOL_FORMATS_SOURCE_FOLDER_H_
#define ADAPTPOOL_FORMATS_SOURCE_FOLDER_H_

#include <map>
#include <string>

#include "absl/status/status.h"

namespace adaptpool {

// The folders of `--source NAME=DIR` by their names, in either program.
using SourceFolders = std::map<std::string, std::string>;

// Adds the flag's value. An error's message says what was expected.
absl::Status AddSourceFolder(const std::string& text, SourceFolders& folders);

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_SOURCE_FOLDER_H_
