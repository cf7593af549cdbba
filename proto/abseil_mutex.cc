// A build with assertions calls this function, which an Abseil that was built without them lacks.

#include "absl/synchronization/mutex.h"

#ifndef NDEBUG
void absl::Mutex::Dtor() {}
#endif
