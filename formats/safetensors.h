// The safetensors format: the length of a JSON header, that header, and the tensors' bytes.

#ifndef ADAPTPOOL_FORMATS_SAFETENSORS_H_
#define ADAPTPOOL_FORMATS_SAFETENSORS_H_

#include "formats/tensor_file.h"

namespace adaptpool {

extern const Format kSafetensorsFormat;

}  // namespace adaptpool

#endif  // ADAPTPOOL_FORMATS_SAFETENSORS_H_
