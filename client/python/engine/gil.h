#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_GIL_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_GIL_H_

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace adaptpool::python {

class GilRelease {
 public:
  GilRelease() : state_(PyEval_SaveThread()) {}
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  // Before 3.14, an exiting Python ends a daemon thread here by unwinding it, which aborts the
  // process if it passes through C++. The thread waits for the exit instead, as later Pythons do.
  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};

template <typename Function>
auto WithoutGil(const Function& function) {
  const GilRelease released;
  return function();
}

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_GIL_H_
