#include "torch_calls.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "adaptpool/gradient.h"
#include "adaptpool/pool.h"
#include "errors.h"
#include "gil.h"
#include "threads.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

// An address, and the bytes or the threads that it comes with.
using Memory = std::pair<uintptr_t, size_t>;
using Team = std::pair<uintptr_t, int>;

std::span<std::byte> BytesOf(Memory memory) {
  return {reinterpret_cast<std::byte*>(memory.first),
          memory.second};  // NOLINT(performance-no-int-to-ptr)
}

// PyTorch's idle threads spin, so a second set would have to share the cores with them. Every
// OpenMP runtime on Linux has GOMP_parallel, and the caller finds PyTorch's.
class OpenMpExecutor final : public Executor {
 public:
  explicit OpenMpExecutor(Team team) : team_(std::move(team)) {}

  int concurrency() const override { return team_.second; }

  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    std::atomic<int64_t> next = 0;
    auto run = [&] { TakeTasks(next, count, team_.second, task); };
    using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
    reinterpret_cast<Parallel>(team_.first)(  // NOLINT(performance-no-int-to-ptr)
        [](void* body) { (*static_cast<decltype(run)*>(body))(); }, &run, team_.second, 0);
  }

 private:
  Team team_;
};

// A PyTorch without OpenMP has no address for its team.
template <class Call>
void RunOn(Team team, Call call) {
  OpenMpExecutor pytorchs(team);
  const std::shared_ptr<Executor> own = SharedExecutor();
  const RunOptions options = {team.second == 1 ? nullptr : team.first != 0 ? &pytorchs : own.get()};
  RaiseIfError(WithoutGil([&] { return call(options); }));
}

void PoolTensor(const Plan& plan, Memory input, Memory output, Memory indices, Team team) {
  const OutputBuffers outputs = {BytesOf(output), BytesOf(indices)};
  RunOn(team, [&](const RunOptions& options) {
    return Run({&plan, 1}, BytesOf(input), {&outputs, 1}, options);
  });
}

void GradientOfTensor(const Plan& plan, Memory output, Memory indices, Memory input, Team team) {
  RunOn(team, [&](const RunOptions& options) {
    return Gradient(plan, BytesOf(output), BytesOf(indices), BytesOf(input), options);
  });
}

void UnpoolTensor(std::string_view dtype, const std::vector<int64_t>& shape, int first_axis,
                  const std::vector<int64_t>& size, Memory values, Memory indices, Memory result,
                  Team team) {
  const std::optional<DType> type = ParseDType(dtype);
  if (!type) throw nb::value_error("unknown dtype");
  const TensorView view = {{*type, shape}, BytesOf(values)};
  RunOn(team, [&](const RunOptions& options) {
    return Unpool(view, {{DType::kInt64, shape}, BytesOf(indices)}, first_axis, size,
                  BytesOf(result), options);
  });
}

}  // namespace

void BindTorchCalls(nb::module_& module) {
  module.def("pool_tensor", &PoolTensor);
  module.def("gradient", &GradientOfTensor);
  module.def("unpool", &UnpoolTensor);
}

}  // namespace adaptpool::python
