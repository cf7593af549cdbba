#include "core/plan/axis_order.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace adaptpool::internal {
namespace {

// Axes that stay together, and their longest step in memory.
struct AxisGroup {
  std::vector<int> axes;
  int64_t step = 0;
};

// A group with no step, being broadcast or of length 1, stays behind its neighbour.
AxisGroup JoinByStep(std::vector<AxisGroup> groups, bool sorts) {
  AxisGroup joined;
  for (int64_t before = INT64_MAX; AxisGroup& group : groups) {
    joined.step = std::max(joined.step, group.step);
    before = group.step = group.step == 0 ? before : group.step;
  }
  if (sorts) std::ranges::stable_sort(groups, std::greater(), &AxisGroup::step);
  for (const AxisGroup& group : groups) {
    joined.axes.insert(joined.axes.end(), group.axes.begin(), group.axes.end());
  }
  return joined;
}

bool IsPooled(int axis, PooledAxes pooled) {
  return axis >= pooled.first && axis < pooled.first + pooled.count;
}

// The order of a tensor that has `rank` of the input's axes: the pooled ones, or axis 0 and those,
// or all.
std::vector<int> OrderOfPart(size_t rank, PooledAxes pooled, std::span<const int> order) {
  if (rank == order.size()) return {order.begin(), order.end()};
  const int batch = static_cast<int>(rank) - pooled.count;
  std::vector<int> own(batch, 0);
  for (const int axis : order) {
    if (IsPooled(axis, pooled)) own.push_back(batch + axis - pooled.first);
  }
  return own;
}

}  // namespace

std::vector<int> MemoryOrder(std::span<const int64_t> shape, std::span<const int64_t> strides,
                             PooledAxes pooled, std::span<const Spec> specs) {
  std::vector<AxisGroup> groups(shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    groups[axis] = {{axis}, shape[axis] > 1 ? std::abs(strides[axis]) : 0};
  }
  bool keeps_order = false;
  for (const Spec& spec : specs) {
    const bool by_item = spec.lengths || spec.regions;
    const auto is_by_item = [&](const auto& part) {
      const auto rank = part ? std::ssize(part->tensor.info.shape) : 0;
      return rank > pooled.count && rank < std::ssize(shape);
    };
    if (by_item || is_by_item(spec.mask) || is_by_item(spec.weights)) groups[0].step = INT64_MAX;
    keeps_order |= by_item || spec.return_indices;
  }
  const auto first = groups.begin() + pooled.first;
  *first = JoinByStep({first, first + pooled.count}, !keeps_order);
  groups.erase(first + 1, first + pooled.count);
  return JoinByStep(groups, true).axes;
}

StridedReader MaskReader(const TensorInfo& mask, PooledAxes pooled, std::span<const int> order) {
  const std::vector<int> own = OrderOfPart(mask.shape.size(), pooled, order);
  return {SizeOf(mask.dtype), Permuted(mask.shape, own), Permuted(DenseStrides(mask), own)};
}

Spec TransposeSpec(const Spec& spec, PooledAxes pooled, std::span<const int> order) {
  Spec moved = spec;
  const std::vector<int> own = OrderOfPart(pooled.count, pooled, order);
  for (std::vector<int64_t>* list :
       {&moved.output_size, &moved.kernel, &moved.stride, &moved.padding, &moved.dilation}) {
    if (!list->empty()) *list = Permuted(*list, own);
  }
  if (!spec.spans.empty()) moved.spans = Permuted(spec.spans, own);
  moved.axis = static_cast<int>(std::ranges::find(order, pooled.first + own[0]) - order.begin());
  const auto transpose = [&](auto& part) {
    TensorView& tensor = part.tensor;
    const StridedReader reader = MaskReader(tensor.info, pooled, order);
    tensor.info.shape =
        Permuted(tensor.info.shape, OrderOfPart(tensor.info.shape.size(), pooled, order));
    // A mask that is given at each run has no data here.
    if (reader.is_dense() || tensor.data.empty()) return;
    const auto bytes = std::make_shared<std::vector<std::byte>>(tensor.data.size());
    reader.Read(tensor.data, 0, *bytes);
    tensor.data = *bytes;
    part.owner = bytes;
  };
  if (moved.mask) transpose(*moved.mask);
  if (moved.weights) transpose(*moved.weights);
  return moved;
}

}  // namespace adaptpool::internal
