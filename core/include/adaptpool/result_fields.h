// A result as a list of tensors, for code that sends or stores each of them alike.

#ifndef ADAPTPOOL_RESULT_FIELDS_H_
#define ADAPTPOOL_RESULT_FIELDS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool {

struct ResultField {
  const char* name;  // As in `Result` and on the wire.
  // What asks for it. Null for the output, which every result has.
  bool Spec::* request;
  std::span<std::byte> OutputBuffers::* buffer;
};

// Every list of a result's tensors is in this order.
inline constexpr ResultField kResultFields[] = {
    {"output", nullptr, &OutputBuffers::output},
    {"indices", &Spec::return_indices, &OutputBuffers::indices},
    {"counts", &Spec::return_counts, &OutputBuffers::counts},
};

// A tensor that a plan gives. It borrows from the plan.
struct PlannedTensor {
  int64_t bytes() const { return *ByteSize(*info); }
  int64_t elements() const { return bytes() / SizeOf(info->dtype); }

  ResultField field;
  const TensorInfo* info;
};

// Only those that the spec asks for.
std::vector<PlannedTensor> TensorsOf(const Plan& plan);
std::vector<const Tensor*> TensorsOf(const Result& result);

}  // namespace adaptpool

#endif  // ADAPTPOOL_RESULT_FIELDS_H_
