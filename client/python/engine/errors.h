#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_ERRORS_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_ERRORS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace adaptpool::python {

// Raises what the Python client would for `status`, or MemoryError. The caller holds the GIL.
void RaiseIfError(const absl::Status& status);

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfError(result.status());
  return *std::move(result);
}

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_ERRORS_H_
