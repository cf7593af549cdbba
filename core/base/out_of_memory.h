#ifndef ADAPTPOOL_CORE_BASE_OUT_OF_MEMORY_H_
#define ADAPTPOOL_CORE_BASE_OUT_OF_MEMORY_H_

#include <new>

#include "absl/status/status.h"

namespace adaptpool::internal {

// Made in advance, since there may be no memory left to make it with.
inline const absl::Status kOutOfMemory =
    absl::ResourceExhaustedError("out of memory for the job's working space");

// What `body` returns, which is a Status or a StatusOr, unless it runs out of memory.
template <class Body>
auto CatchOutOfMemory(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
}

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_BASE_OUT_OF_MEMORY_H_
