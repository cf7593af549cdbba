#include "adaptpool/result_fields.h"

namespace adaptpool {

std::vector<PlannedTensor> TensorsOf(const Plan& plan) {
  const auto& [output, indices, counts] = kResultFields;
  std::vector<PlannedTensor> tensors = {{output, &plan.output()}};
  if (plan.indices()) tensors.push_back({indices, &*plan.indices()});
  if (plan.counts()) tensors.push_back({counts, &*plan.counts()});
  return tensors;
}

std::vector<const Tensor*> TensorsOf(const Result& result) {
  std::vector<const Tensor*> tensors = {&result.output};
  if (result.indices) tensors.push_back(&*result.indices);
  if (result.counts) tensors.push_back(&*result.counts);
  return tensors;
}

}  // namespace adaptpool
