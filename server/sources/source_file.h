#ifndef ADAPTPOOL_SERVER_SOURCES_SOURCE_FILE_H_
#define ADAPTPOOL_SERVER_SOURCES_SOURCE_FILE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/file.h"
#include "formats/disk_file.h"
#include "formats/tensor_file.h"
#include "server/sources/sources.h"

namespace adaptpool::server {

inline absl::Status FileChangedError() {
  return absl::FailedPreconditionError("it changed while it was being read");
}

// An open file of a source, and its tensors. Any method may hang, and so may the destructor. One
// thread at a time may use it.
class SourceFile final : private ByteSource {
 public:
  // What the file asks of its owner. An error of either ends the reading.
  class Owner {
   public:
    virtual ~Owner() = default;

    // Runs something that may hang.
    virtual absl::Status Await(absl::FunctionRef<absl::Status()> system_call) = 0;
    // The file's list of members is about to take this much memory.
    virtual absl::Status AllowMemory(int64_t bytes) = 0;
  };

  explicit SourceFile(Owner& owner) : owner_(owner) {}
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;
  ~SourceFile() override;

  // Only once, and before all else.
  absl::Status Open(const Source::Place& place, const std::string& name);
  const std::string& name() const { return name_; }
  const PathStatus& opened() const { return file_->opened(); }

  // The tensor that `wanted` stands for, if this is the copy that it describes.
  absl::StatusOr<const Member*> Find(const File& wanted);

  // The tensor as the engine takes it, and the memory that reading that in chunks takes.
  static absl::StatusOr<std::unique_ptr<ByteSource>> Elements(const Member& member);
  static int64_t MemoryToRead(const Member& member);

  // FAILED_PRECONDITION if the file is no longer what `then` describes.
  absl::Status CheckUnchangedSince(const PathStatus& then);
  static absl::Status CheckSame(const PathStatus& then, const PathStatus& now);

 private:
  absl::Status Parse();
  absl::StatusOr<const Member*> PickMember(const std::string& name) const;

  int64_t size() const override { return file_->size(); }
  absl::Status AllowHeader(int64_t bytes) override;
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override;

  Owner& owner_;
  std::string name_;
  std::unique_ptr<DiskFile> file_;
  // The file is parsed when first needed, and only once, even if that fails.
  std::optional<absl::Status> parsed_;
  std::unique_ptr<TensorFile> contents_;
  std::map<std::string_view, const Member*> members_;  // By name.
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_SOURCES_SOURCE_FILE_H_
