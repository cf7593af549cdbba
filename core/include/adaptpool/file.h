#ifndef ADAPTPOOL_FILE_H_
#define ADAPTPOOL_FILE_H_

#include <cstdint>
#include <optional>
#include <string>

namespace adaptpool {

// A tensor that a server reads for itself, from a folder that it was given by `--source NAME=DIR`.
// The engine reads no files. This is what the client and the server share.
struct File {
  // NAME/path, of a .npy, .npz or .safetensors file.
  std::string name;
  // The tensor's name in an archive. It may be empty if there is only one.
  std::string member = {};
  // If set, the job is FAILED_PRECONDITION unless the server's copy has this many bytes, and was
  // last changed in this second since 1970.
  std::optional<int64_t> size = std::nullopt;
  std::optional<int64_t> mtime = std::nullopt;
};

}  // namespace adaptpool

#endif  // ADAPTPOOL_FILE_H_
