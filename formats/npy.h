// NumPy's .npy format, versions 1 to 3: a Python dict that describes one array, then its elements.

#ifndef ADAPTPOOL_FORMATS_NPY_H_
#define ADAPTPOOL_FORMATS_NPY_H_

#include <string>

#include "absl/status/statusor.h"
#include "adaptpool/tensor.h"
#include "formats/bytes.h"
#include "formats/tensor_file.h"

namespace adaptpool {

extern const Format kNpyFormat;

// Reads the header with rising offsets. The member's data is all the rest of `source`.
absl::StatusOr<Member> ReadNpyArray(ByteSource& source);

// All that precedes the elements of a row-major tensor. Its size is the same for any length of axis
// 0.
std::string NpyPreamble(const TensorInfo& info);

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_NPY_H_
