#include "threads.h"

#include <pthread.h>

namespace adaptpool::python {
namespace {

// Never destroyed: daemon threads may pool while the process exits, and the child of a fork must
// not touch the pool that it inherits, whose threads are gone.
std::shared_ptr<Executor>& CurrentExecutor() {
  static std::shared_ptr<Executor>* current = nullptr;
  if (current == nullptr) {
    current = new std::shared_ptr<Executor>(MakeThreadPool(DefaultThreadCount()));
    pthread_atfork(nullptr, nullptr,
                   [] { current = new std::shared_ptr<Executor>(MakeThreadPool(1)); });
  }
  return *current;
}

}  // namespace

std::shared_ptr<Executor> SharedExecutor() { return CurrentExecutor(); }

void SetThreadCount(int threads) { CurrentExecutor() = MakeThreadPool(threads); }

}  // namespace adaptpool::python
