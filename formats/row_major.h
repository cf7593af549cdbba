// Turns a member as it is stored into what the engine takes: row-major, little-endian elements.

#ifndef ADAPTPOOL_FORMATS_ROW_MAJOR_H_
#define ADAPTPOOL_FORMATS_ROW_MAJOR_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "formats/bytes.h"
#include "formats/tensor_file.h"

namespace adaptpool {

// Fortran order is undone a box of this size at a time, in two buffers. The box's runs are then
// about 8 KiB long, both where they are read and where they are written.
inline constexpr int64_t kTransposeBoxBytes = int64_t{16} << 20;

// Makes an empty store that need not fit in memory.
using MakeScratch = absl::FunctionRef<absl::StatusOr<std::unique_ptr<ByteStore>>()>;

// `member` has a dtype, and must outlive the result. One in Fortran order is transposed here and
// now: in memory if it fits one box, and else into scratch.
absl::StatusOr<std::unique_ptr<ByteSource>> RowMajorBytes(const Member& member,
                                                          MakeScratch make_scratch,
                                                          int64_t box_bytes = kTransposeBoxBytes);

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_ROW_MAJOR_H_
