#ifndef ADAPTPOOL_CLIENT_PYTHON_ENGINE_SPECS_H_
#define ADAPTPOOL_CLIENT_PYTHON_ENGINE_SPECS_H_

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "adaptpool/plan.h"

namespace adaptpool::python {

// `CreatePlans` for a dtype's name, and specs as `check_specs` of _spec.py gives them.
std::vector<Plan> PlanSpecs(std::string_view dtype, std::vector<int64_t> shape,
                            const std::vector<nanobind::dict>& specs);

}  // namespace adaptpool::python

#endif  // ADAPTPOOL_CLIENT_PYTHON_ENGINE_SPECS_H_
