#include "adaptpool/version.h"

namespace adaptpool {

const char* Version() { return ADAPTPOOL_VERSION; }

}  // namespace adaptpool
