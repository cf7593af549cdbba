// NumPy's .npz format: a zip archive of .npy files, stored or deflated.

#ifndef ADAPTPOOL_CLIENT_CLI_FORMATS_NPZ_H_
#define ADAPTPOOL_CLIENT_CLI_FORMATS_NPZ_H_

#include "client/cli/formats/tensor_file.h"

namespace adaptpool::cli {

extern const Format kNpzFormat;

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_FORMATS_NPZ_H_
