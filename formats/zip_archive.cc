#include "formats/zip_archive.h"

#include <sys/stat.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <deque>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "formats/tensor_file.h"

namespace adaptpool {
namespace {

// Deflate spends at least 2 bits on a match, which is at most 258 bytes.
constexpr uint64_t kMaxDeflateRatio = 1032;
constexpr uint64_t kMaxInflatedBytes = uint64_t{64} << 30;

struct ZipDeleter {
  void operator()(zip_t* zip) const { zip_discard(zip); }
  void operator()(zip_file_t* file) const { zip_fclose(file); }
};

class ZipError {
 public:
  ZipError() { zip_error_init(&error_); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(&error_); }

  zip_error_t* get() { return &error_; }

 private:
  zip_error_t error_;
};

// Presents a source, or an empty store to be filled, to libzip. libzip passes on only an error
// code, so the cause of a failure is left in `failure`.
class ZipAdapter {
 public:
  ZipAdapter(ByteSource& source, ByteStore* store, absl::Status& failure)
      : source_(source), store_(store), failure_(failure) {}

  // The adapter must outlive the result.
  zip_source_t* NewSource() {
    return zip_source_function_create(
        [](void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
          return static_cast<ZipAdapter*>(self)->Handle(data, length, command);
        },
        this, error_.get());
  }

 private:
  zip_int64_t Handle(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto* bytes = static_cast<std::byte*>(data);
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return store_ != nullptr ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT: {
        auto* stat = static_cast<zip_stat_t*>(data);
        stat->size = source_.size();
        stat->valid |= ZIP_STAT_SIZE;
        return sizeof(*stat);
      }
      case ZIP_SOURCE_OPEN:
      case ZIP_SOURCE_BEGIN_WRITE:
        position_ = 0;
        return 0;
      case ZIP_SOURCE_READ:
        length = std::min<zip_uint64_t>(length, source_.size() - position_);
        return Advance(source_.Read(position_, {bytes, length}), length);
      case ZIP_SOURCE_WRITE:
        return Advance(store_->Write(position_, {bytes, length}), length);
      case ZIP_SOURCE_SEEK:
      case ZIP_SOURCE_SEEK_WRITE: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(position_, source_.size(), data, length, error_.get());
        if (target < 0) return -1;
        position_ = target;
        return 0;
      }
      case ZIP_SOURCE_TELL:
      case ZIP_SOURCE_TELL_WRITE:
        return position_;
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(error_.get(), data, length);
      default:  // Closing, committing and discarding are left to the owner of the bytes.
        return 0;
    }
  }

  zip_int64_t Advance(const absl::Status& status, zip_int64_t length) {
    if (!status.ok()) {
      failure_.Update(status);
      zip_error_set(error_.get(), ZIP_ER_READ, EIO);
      return -1;
    }
    position_ += length;
    return length;
  }

  ByteSource& source_;
  ByteStore* store_;
  absl::Status& failure_;
  int64_t position_ = 0;
  ZipError error_;
};

// An open archive, and the one entry that is being unpacked.
class ZipArchive {
 public:
  ZipArchive(ByteSource& source, ByteStore* store) : adapter_(source, store, failure_) {}

  absl::Status Open(int flags) {
    ZipError error;
    zip_source_t* source = adapter_.NewSource();
    zip_.reset(zip_open_from_source(source, flags, error.get()));
    if (zip_ != nullptr) return absl::OkStatus();
    zip_source_free(source);
    if (zip_error_code_zip(error.get()) == ZIP_ER_NOZIP) {
      return absl::DataLossError("truncated: the zip archive has no directory at its end");
    }
    return Failure(error.get());
  }

  absl::StatusOr<zip_stat_t> Stat(zip_uint64_t index) {
    zip_stat_t stat;
    if (zip_stat_index(zip_.get(), index, 0, &stat) != 0) return Failure();
    // libzip reads ASCII's control characters as the pictures of code page 437, and Python does
    // not.
    const char* raw = zip_get_name(zip_.get(), index, ZIP_FL_ENC_RAW);
    if (raw != nullptr && std::ranges::all_of(std::string_view(raw), absl::ascii_isascii)) {
      stat.name = raw;
    }
    return stat;
  }

  int64_t entry_count() const { return zip_get_num_entries(zip_.get(), 0); }

  absl::Status Read(zip_uint64_t index, int64_t size, int64_t offset, std::span<std::byte> out) {
    absl::Status status = Seek(index, offset);
    if (status.ok()) status = ReadOn(out);
    if (status.ok() && position_ == size) status = CheckEnd();
    if (!status.ok()) entry_.reset();
    return status;
  }

  // `entry` must outlive the archive.
  absl::Status Add(const ZipEntry& entry) {
    zip_source_t* source = contents_.emplace_back(*entry.content, nullptr, failure_).NewSource();
    const zip_int64_t index = zip_file_add(zip_.get(), entry.name.c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
      return Failure();
    }
    constexpr zip_uint16_t kFirstOf1980 = (1 << 5) | 1;
    const zip_int32_t method = entry.deflated ? ZIP_CM_DEFLATE : ZIP_CM_STORE;
    // As NumPy's. libzip's default would unpack to files that anyone can read and write.
    const zip_uint32_t mode = entry.name.ends_with('/') ? S_IFDIR | 0700 : S_IFREG | 0600;
    if (zip_file_set_external_attributes(zip_.get(), index, 0, ZIP_OPSYS_UNIX, mode << 16) != 0 ||
        zip_set_file_compression(zip_.get(), index, method, entry.deflated ? 6 : 0) != 0 ||
        zip_file_set_dostime(zip_.get(), index, 0, kFirstOf1980, 0) != 0) {
      return Failure();
    }
    return absl::OkStatus();
  }

  // Writes what was added.
  absl::Status Close() {
    zip_t* zip = zip_.release();
    if (zip_close(zip) == 0) return absl::OkStatus();
    zip_.reset(zip);
    return Failure();
  }

 private:
  absl::Status Failure() { return Failure(zip_get_error(zip_.get())); }
  absl::Status Failure(zip_error_t* error) {
    if (!failure_.ok()) return std::exchange(failure_, absl::OkStatus());
    return absl::DataLossError(absl::StrCat("damaged zip archive: ", zip_error_strerror(error)));
  }

  absl::Status Seek(zip_uint64_t index, int64_t offset) {
    if (entry_ == nullptr || index != index_ || offset < position_) {
      entry_.reset(zip_fopen_index(zip_.get(), index, 0));
      if (entry_ == nullptr) return Failure();
      index_ = index;
      position_ = 0;
    }
    std::array<std::byte, 16384> skipped;
    while (position_ < offset) {
      ADAPTPOOL_RETURN_IF_ERROR(
          ReadOn(std::span(skipped).first(std::min<int64_t>(skipped.size(), offset - position_))));
    }
    return absl::OkStatus();
  }

  absl::Status ReadOn(std::span<std::byte> out) {
    while (!out.empty()) {
      const zip_int64_t count = zip_fread(entry_.get(), out.data(), out.size());
      if (count < 0) return Failure(zip_file_get_error(entry_.get()));
      if (count == 0) return absl::DataLossError("truncated: it holds less than it claims");
      position_ += count;
      out = out.subspan(count);
    }
    return absl::OkStatus();
  }

  // libzip compares the CRC when a read finds nothing more.
  absl::Status CheckEnd() {
    std::byte extra;
    const zip_int64_t count = zip_fread(entry_.get(), &extra, 1);
    if (count < 0) return Failure(zip_file_get_error(entry_.get()));
    if (count > 0) return absl::DataLossError("damaged zip archive: it holds more than it claims");
    return absl::OkStatus();
  }

  absl::Status failure_;
  ZipAdapter adapter_;
  std::deque<ZipAdapter> contents_;
  std::unique_ptr<zip_t, ZipDeleter> zip_;
  std::unique_ptr<zip_file_t, ZipDeleter> entry_;
  zip_uint64_t index_ = 0;
  int64_t position_ = 0;
};

class ZipEntrySource final : public ByteSource {
 public:
  ZipEntrySource(std::shared_ptr<ZipArchive> archive, zip_uint64_t index, int64_t size)
      : archive_(std::move(archive)), index_(index), size_(size) {}

  int64_t size() const override { return size_; }
  bool seekable() const override { return false; }

 private:
  absl::Status ReadInside(int64_t offset, std::span<std::byte> out) override {
    return archive_->Read(index_, size_, offset, out);
  }

  std::shared_ptr<ZipArchive> archive_;
  zip_uint64_t index_;
  int64_t size_;
};

// `room` is the archive's size less the earlier entries', so entries cannot share their bytes.
absl::Status CheckZipEntry(const zip_stat_t& entry, uint64_t room) {
  if (entry.encryption_method != ZIP_EM_NONE) return absl::InvalidArgumentError("it is encrypted");
  const bool deflated = entry.comp_method == ZIP_CM_DEFLATE;
  if (!deflated && entry.comp_method != ZIP_CM_STORE) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it uses zip compression method ", entry.comp_method, ", but only deflate is supported"));
  }
  if (deflated && entry.size > kMaxInflatedBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it claims ", entry.size, " bytes, above the limit of 64 GiB for a compressed member"));
  }
  if (entry.comp_size > room || entry.size > entry.comp_size * (deflated ? kMaxDeflateRatio : 1)) {
    return absl::DataLossError(absl::StrCat("it claims ", std::max(entry.size, entry.comp_size),
                                            " bytes, more than the file can hold"));
  }
  return absl::OkStatus();
}

// libzip would drop an array or another archive that shares the file. So the last directory must
// end the file and be where it claims to be, and its first entry must start the file.
absl::Status CheckSingleArchive(ByteSource& source) {
  constexpr int64_t kEndBytes = 22;
  constexpr int64_t kZip64EndBytes = 76;
  constexpr int64_t kZip64Signature = 0x06064b50;
  constexpr int64_t kLongestComment = 65535;
  const auto field = [&](int64_t offset, int bytes) {
    // No file has 2^62 bytes, and the sums below cannot overflow.
    return static_cast<int64_t>(ReadLittleEndian(source, offset, bytes).value_or(0) << 2 >> 2);
  };
  const int64_t tail_at = std::max<int64_t>(source.size() - kEndBytes - kLongestComment, 0);
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::string tail,
                             source.ReadString(tail_at, source.size() - tail_at));
  const size_t found = tail.rfind("PK\5\6", tail.size() - kEndBytes);
  if (found == std::string::npos) return absl::OkStatus();  // libzip says that it is truncated.
  const int64_t end = tail_at + static_cast<int64_t>(found);
  const int64_t end64 = end - kZip64EndBytes;
  const bool zip64 = field(end64, 4) == kZip64Signature;
  const int64_t bytes = zip64 ? field(end64 + 40, 8) : field(end + 12, 4);
  const int64_t directory = zip64 ? field(end64 + 48, 8) : field(end + 16, 4);
  const int64_t first_entry = bytes == 0 ? directory : field(directory + 42, 4);
  if (end + kEndBytes + field(end + 20, 2) == source.size() &&
      directory + bytes == (zip64 ? end64 : end) &&
      (first_entry == 0 || first_entry == UINT32_MAX)) {
    return source.AllowHeader(bytes);
  }
  return absl::DataLossError("damaged zip archive: it has stray bytes, or is several in one file");
}

}  // namespace

absl::StatusOr<std::vector<ZipEntry>> ReadZip(ByteSource& source) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckSingleArchive(source));
  const auto archive = std::make_shared<ZipArchive>(source, nullptr);
  ADAPTPOOL_RETURN_IF_ERROR(archive->Open(ZIP_RDONLY));
  std::vector<ZipEntry> entries;
  uint64_t room = source.size();
  for (int64_t index = 0; index < archive->entry_count(); ++index) {
    ADAPTPOOL_ASSIGN_OR_RETURN(const zip_stat_t stat, archive->Stat(index));
    ADAPTPOOL_RETURN_IF_ERROR(
        InContext(absl::StrCat("member ", Quoted(stat.name)), CheckZipEntry(stat, room)));
    room -= stat.comp_size;
    entries.push_back({stat.name, stat.comp_method == ZIP_CM_DEFLATE,
                       std::make_unique<ZipEntrySource>(archive, index, stat.size)});
  }
  return entries;
}

absl::Status WriteZip(std::span<const ZipEntry> entries, ByteStore& to) {
  ZipArchive archive(to, &to);
  ADAPTPOOL_RETURN_IF_ERROR(archive.Open(ZIP_CREATE | ZIP_TRUNCATE));
  for (const ZipEntry& entry : entries) ADAPTPOOL_RETURN_IF_ERROR(archive.Add(entry));
  return archive.Close();
}

}  // namespace adaptpool
