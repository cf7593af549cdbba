// Included first in a build with AddressSanitizer. The headers of Abseil, Protobuf and gRPC lay out
// their types differently when they see it, but their libraries were built without it.
#pragma once

#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#define GRPC_ASAN_SUPPRESSED
