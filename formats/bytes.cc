#include "formats/bytes.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool {
namespace {

static_assert(std::endian::native == std::endian::little);

absl::Status CheckRange(int64_t offset, int64_t length, int64_t size) {
  if (offset >= 0 && offset <= size && length <= size - offset) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("truncated: it ends after ", size, " bytes"));
}

}  // namespace

absl::Status ByteSource::Read(int64_t offset, std::span<std::byte> out) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckRange(offset, std::ssize(out), size()));
  return out.empty() ? absl::OkStatus() : ReadInside(offset, out);
}

absl::StatusOr<std::string> ByteSource::ReadString(int64_t offset, int64_t length) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckRange(offset, length, size()));
  std::string text(length, '\0');
  ADAPTPOOL_RETURN_IF_ERROR(Read(offset, std::as_writable_bytes(std::span(text))));
  return text;
}

absl::Status MemoryStore::Write(int64_t offset, std::span<const std::byte> bytes) {
  if (bytes.empty()) return absl::OkStatus();
  bytes_.resize(std::max(bytes_.size(), offset + bytes.size()));
  std::memcpy(bytes_.data() + offset, bytes.data(), bytes.size());
  return absl::OkStatus();
}

absl::Status MemoryStore::ReadInside(int64_t offset, std::span<std::byte> out) {
  std::memcpy(out.data(), bytes_.data() + offset, out.size());
  return absl::OkStatus();
}

absl::Status ForEachChunk(
    ByteSource& source, absl::FunctionRef<absl::Status(int64_t, std::span<const std::byte>)> use) {
  const int64_t size = source.size();
  // Not a Buffer: glibc does not reuse aligned blocks that small allocations have come between, and
  // reading 20,000 files that way took 2 GB.
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(std::min(size, kChunkBytes));
  for (int64_t done = 0; done < size; done += kChunkBytes) {
    const std::span chunk(buffer.get(), std::min(size - done, kChunkBytes));
    ADAPTPOOL_RETURN_IF_ERROR(source.Read(done, chunk));
    ADAPTPOOL_RETURN_IF_ERROR(use(done, chunk));
  }
  return absl::OkStatus();
}

absl::Status CopyBytes(ByteSource& from, ByteStore& to, int64_t offset) {
  return ForEachChunk(from, [&](int64_t done, std::span<const std::byte> chunk) {
    return to.Write(offset + done, chunk);
  });
}

absl::StatusOr<uint64_t> ReadLittleEndian(ByteSource& source, int64_t offset, int bytes) {
  uint64_t value = 0;
  ADAPTPOOL_RETURN_IF_ERROR(
      source.Read(offset, std::as_writable_bytes(std::span(&value, 1)).first(bytes)));
  return value;
}

std::string LittleEndian(uint64_t value, int bytes) {
  return {reinterpret_cast<const char*>(&value), static_cast<size_t>(bytes)};
}

}  // namespace adaptpool
