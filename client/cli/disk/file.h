#ifndef ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_
#define ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/formats/bytes.h"

namespace adaptpool::cli {

// An open regular file. It is read and not mapped, so that one which shrinks meanwhile gives an
// error and not SIGBUS, and a large one does not count as resident memory.
class File final : public ByteStore {
 public:
  static absl::StatusOr<std::unique_ptr<File>> OpenForReading(const std::string& path);

  // Takes over `descriptor`, an empty file. A failed write calls it `name`.
  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override;

  int descriptor() const { return descriptor_; }
  int64_t size() const override { return size_; }
  absl::Status Write(int64_t offset, std::span<const std::byte> bytes) override;

 private:
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override;

  int descriptor_;
  std::string name_;
  int64_t size_ = 0;
};

// "cannot ACTION: " and what errno says. Its code is never UNAVAILABLE, which stands for the
// server.
absl::Status SystemError(const std::string& action, int error_number);

// Paths stay strings: a batch holds many, and a std::filesystem::path keeps a list of its parts.
std::string FolderOf(const std::string& path);
std::string BaseName(const std::string& path);
std::string JoinPath(const std::string& folder, const std::string& name);

// The names in a folder, sorted.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& folder);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_DISK_FILE_H_
