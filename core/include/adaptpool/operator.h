// Some specs, prepared once for inputs of one dtype, shape and storage, to be run often:
//
//   ADAPTPOOL_ASSIGN_OR_RETURN(const Operator op, Operator::Create(input_info, specs));
//   ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> results, AllocateResults(op.plans()));
//   ADAPTPOOL_RETURN_IF_ERROR(op.Run(input, BuffersOf(results)));
//
// It owns the choice of kernels, the tiles and the tables that the kernels read.

#ifndef ADAPTPOOL_OPERATOR_H_
#define ADAPTPOOL_OPERATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "adaptpool/plan.h"
#include "adaptpool/pool.h"
#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool {

namespace internal {
struct OperatorState;
}  // namespace internal

// How an input lies in memory. The default is dense, row-major and little-endian.
struct Storage {
  // For each axis, the bytes from one element to the next. They may be 0 or negative.
  std::vector<int64_t> strides = {};
  bool big_endian = false;
};

// It is immutable and cheap to copy, and any number of threads may run it at once.
class Operator {
 public:
  // Errors are those of CreatePlans.
  //
  // A permutation of a dense input is read where it lies, if its pooled axes are neighbours in
  // memory. For indices, lengths or regions they must also be in order. Any other input is copied,
  // a few MiB at a time.
  static absl::StatusOr<Operator> Create(const TensorInfo& input, std::span<const Spec> specs,
                                         const Storage& storage = {});
  // For plans of one dense input.
  static absl::StatusOr<Operator> Create(std::span<const Plan> plans);

  // One for each spec. Their shapes have the input's axes in the input's order.
  std::span<const Plan> plans() const;

  // Every output and gradient is dense, and has its axes in this order in memory, from the
  // outermost on. It follows the input's, so a channels-last input gives a channels-last output.
  std::span<const int> axis_order() const;

  // The memory that an input spans, from where its element 0 lies. For a dense one it starts there.
  std::span<const std::byte> InputBytes(const std::byte* first_element) const;

  // As `Run` of pool.h. If the specs' masks are `given_at_run`, `mask` has their row-major
  // elements. Once warm, a run of one spec allocates nothing, unless the job is very large or a
  // wide moving median, or it has to copy the input or that mask.
  absl::Status Run(std::span<const std::byte> input, std::span<const OutputBuffers> outputs,
                   const RunOptions& options = {}, std::span<const std::byte> mask = {}) const;

  // As `Gradient` of gradient.h, for an operator of one spec.
  absl::Status Backward(std::span<const std::byte> output_gradient,
                        std::span<const std::byte> saved, std::span<std::byte> input_gradient,
                        const RunOptions& options = {}, std::span<const std::byte> mask = {}) const;

  // A line for each spec, with its kernels and its first tile. The wording may change.
  std::string Describe() const;

 private:
  explicit Operator(std::shared_ptr<const internal::OperatorState> state);

  std::shared_ptr<const internal::OperatorState> state_;
};

}  // namespace adaptpool

#endif  // ADAPTPOOL_OPERATOR_H_
