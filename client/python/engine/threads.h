// The threads that the process's calls share. The GIL guards both functions.

#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_THREADS_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_THREADS_H_

#include <memory>

#include "adaptpool/executor.h"

namespace adaptpool::python {

// It starts with a thread for each CPU. After a fork, the child's starts again with one.
std::shared_ptr<Executor> SharedExecutor();

// Calls in progress finish on the executor that they have.
void SetThreadCount(int threads);

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_THREADS_H_
