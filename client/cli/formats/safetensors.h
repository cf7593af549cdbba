// The safetensors format: the length of a JSON header, that header, and the tensors' bytes.

#ifndef ADAPTPOOL_CLIENT_CLI_FORMATS_SAFETENSORS_H_
#define ADAPTPOOL_CLIENT_CLI_FORMATS_SAFETENSORS_H_

#include "client/cli/formats/tensor_file.h"

namespace adaptpool::cli {

extern const Format kSafetensorsFormat;

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_FORMATS_SAFETENSORS_H_
