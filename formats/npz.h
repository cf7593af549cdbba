// NumPy's .npz format: a zip archive of .npy files, stored or deflated.

#ifndef ADAPTPOOL_FORMATS_NPZ_H_
#define ADAPTPOOL_FORMATS_NPZ_H_

#include "formats/tensor_file.h"

namespace adaptpool {

extern const Format kNpzFormat;

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_NPZ_H_
