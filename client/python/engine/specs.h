#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_SPECS_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_SPECS_H_

#include <nanobind/nanobind.h>

#include <vector>

#include "adaptpool/spec.h"

namespace adaptpool::python {

// `specs` are what `check_specs` of _spec.py gives, but a field may also be None or a row-major
// tensor. A mask or weights keep their Python object alive, so the last copy must be dropped under
// the GIL. With `masks_at_run` a mask keeps only its shape.
std::vector<Spec> ReadSpecs(const TensorInfo& input, const nanobind::list& specs,
                            bool masks_at_run);

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_SPECS_H_
