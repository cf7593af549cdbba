// Jobs made from a fuzzer's bytes. Many of them are invalid.

#ifndef ADAPTPOOL_TESTS_FUZZ_FUZZED_JOBS_H_
#define ADAPTPOOL_TESTS_FUZZ_FUZZED_JOBS_H_

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <vector>

#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool::server {

inline void Require(bool condition) {
  if (!condition) std::abort();
}

TensorInfo SomeInput(FuzzedDataProvider& fuzz);
std::vector<Spec> SomeSpecs(FuzzedDataProvider& fuzz, const TensorInfo& input);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_TESTS_FUZZ_FUZZED_JOBS_H_
