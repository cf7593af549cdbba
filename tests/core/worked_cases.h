// The worked cases of docs/results.md, for the engine's tests and those through the socket.

#ifndef ADAPTPOOL_TESTS_CORE_WORKED_CASES_H_
#define ADAPTPOOL_TESTS_CORE_WORKED_CASES_H_

#include <string>
#include <vector>

#include "adaptpool/pool.h"
#include "gtest/gtest.h"

namespace adaptpool::testing {

struct WorkedCase {
  // Builds the input, which may be large.
  Tensor Input() const;

  std::string name;
  TensorInfo info;
  // Repeated to fill the input. If there are none, element i is `first + i`.
  std::vector<double> elements = {};
  double first = 0;
  bool peak_is_last = false;
  Spec spec;

  std::vector<int64_t> output_shape;
  // Empty where a case states only shapes.
  std::vector<double> values = {};
  std::vector<int64_t> indices = {};
};

const std::vector<WorkedCase>& WorkedCases();

::testing::AssertionResult Matches(const WorkedCase& worked, const Result& result);

}  // namespace adaptpool::testing

#endif  // ADAPTPOOL_TESTS_CORE_WORKED_CASES_H_
