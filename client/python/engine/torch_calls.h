#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_TORCH_CALLS_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_TORCH_CALLS_H_

#include <nanobind/nanobind.h>

namespace adaptpool::python {

// Adds the calls of adaptpool/torch/_native.py. They take dense tensors as an address and a size,
// and run on PyTorch's own threads.
void BindTorchCalls(nanobind::module_& module);

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_TORCH_CALLS_H_
