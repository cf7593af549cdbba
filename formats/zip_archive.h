// Zip archives, through libzip, over byte sources and stores.

#ifndef ADAPTPOOL_FORMATS_ZIP_ARCHIVE_H_
#define ADAPTPOOL_FORMATS_ZIP_ARCHIVE_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "formats/bytes.h"

namespace adaptpool {

struct ZipEntry {
  std::string name;
  bool deflated = false;
  // Unpacked. A read that reaches the end also checks the entry's CRC.
  std::unique_ptr<ByteSource> content;
};

// Lists an archive, and refuses one whose entries claim more than it can hold. The entries share
// one read position, and `source` must outlive them.
absl::StatusOr<std::vector<ZipEntry>> ReadZip(ByteSource& source);

// Writes an archive to an empty store. Equal entries give equal bytes: no time is recorded.
absl::Status WriteZip(std::span<const ZipEntry> entries, ByteStore& to);

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_ZIP_ARCHIVE_H_
