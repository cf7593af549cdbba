// The threads that a call runs on. The caller of each function holds the GIL.

#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_THREADS_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_THREADS_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "adaptpool/executor.h"
#include "adaptpool/pool.h"

namespace adaptpool::python {

// The threads that the process's calls share.
// It starts with a thread for each CPU. After a fork, the child's starts again with one.
std::shared_ptr<Executor> SharedExecutor();

// Calls in progress finish on the executor that they have.
void SetThreadCount(int threads);

// Calls `job`, which has `work` elements to do, and raises its error. It runs on the shared
// threads, and then stops on a signal or after `timeout` seconds, or else on PyTorch's. Small work
// keeps the GIL.
void RunOnThreads(int64_t work, bool on_pytorchs, std::optional<double> timeout,
                  absl::FunctionRef<absl::Status(const RunOptions&)> job);

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_THREADS_H_
