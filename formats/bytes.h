// What the formats read from and write to, so that they need not know about files.

#ifndef ADAPTPOOL_FORMATS_BYTES_H_
#define ADAPTPOOL_FORMATS_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace adaptpool {

// Small enough to stay in a core's L2 or L3 cache between a read and the work on it.
inline constexpr int64_t kChunkBytes = int64_t{1} << 20;

// One thread at a time may use a source.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual int64_t size() const = 0;

  // Whether a read costs the same wherever it is. If not, reads should rise.
  virtual bool seekable() const { return true; }

  // A parser asks before it loads a header or a directory of this many bytes, and stops at an
  // error.
  virtual absl::Status AllowHeader(int64_t /*bytes*/) { return absl::OkStatus(); }

  // Fills all of `out`. A range that is not inside the source is an error.
  absl::Status Read(int64_t offset, std::span<std::byte> out);
  absl::StatusOr<std::string> ReadString(int64_t offset, int64_t length);

 private:
  // The range is inside the source, and not empty.
  virtual absl::Status ReadInside(int64_t offset, std::span<std::byte> out) = 0;
};

class ByteStore : public ByteSource {
 public:
  // Grows the store as needed.
  virtual absl::Status Write(int64_t offset, std::span<const std::byte> bytes) = 0;
};

// A range of another source, which must outlive it.
class Slice final : public ByteSource {
 public:
  Slice(ByteSource& whole, int64_t offset, int64_t size)
      : whole_(whole), offset_(offset), size_(size) {}

  int64_t size() const override { return size_; }
  bool seekable() const override { return whole_.seekable(); }

 private:
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override {
    return whole_.Read(offset_ + offset, out);
  }

  ByteSource& whole_;
  int64_t offset_;
  int64_t size_;
};

class MemoryStore final : public ByteStore {
 public:
  explicit MemoryStore(std::string bytes = "") : bytes_(std::move(bytes)) {}

  int64_t size() const override { return std::ssize(bytes_); }
  absl::Status Write(int64_t offset, std::span<const std::byte> bytes) override;

 private:
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override;

  std::string bytes_;
};

inline std::span<const std::byte> BytesOf(const std::string& text) {
  return std::as_bytes(std::span(text));
}

// Reads all of `source` in order, and gives each chunk to `use` with its offset.
absl::Status ForEachChunk(ByteSource& source,
                          absl::FunctionRef<absl::Status(int64_t, std::span<const std::byte>)> use);

// Writes all of `from` at `offset` of `to`, a chunk at a time.
absl::Status CopyBytes(ByteSource& from, ByteStore& to, int64_t offset);

// An unsigned little-endian integer of up to 8 bytes.
absl::StatusOr<uint64_t> ReadLittleEndian(ByteSource& source, int64_t offset, int bytes);
std::string LittleEndian(uint64_t value, int bytes);

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_BYTES_H_
