// docs/results.md, written down as plainly as it can be. It shares no code with the engine.

#ifndef ADAPTPOOL_TESTS_CORE_REFERENCE_H_
#define ADAPTPOOL_TESTS_CORE_REFERENCE_H_

#include <cstdint>
#include <string>

#include "adaptpool/pool.h"

namespace adaptpool::testing {

// Holds every element of every dtype exactly.
using Exact = long double;

// Of a float dtype.
double LargestFinite(DType dtype);

Exact ElementOf(const TensorView& tensor, int64_t index);

// Describes the first way in which `result` is wrong for a valid `spec`. Empty if it is right.
std::string FindFault(const TensorView& input, const Spec& spec, const Result& result);

// The same for the gradient of a float input, element by element. `outputs` is that of the output.
std::string FindGradientFault(const TensorView& input, const Spec& spec, const TensorView& outputs,
                              const TensorView& gradient);

}  // namespace adaptpool::testing

#endif  // ADAPTPOOL_TESTS_CORE_REFERENCE_H_
