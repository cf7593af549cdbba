// The engine as a guest in someone else's process.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "adaptpool/operator.h"
#include "adaptpool/pool.h"
#include "adaptpool/stream.h"
#include "gtest/gtest.h"
#include "tests/core/random_jobs.h"
#include "tests/core/reference.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace {

// How many more aligned allocations succeed, if that is not negative. The engine's scratch is such.
std::atomic<int> allocations_left = -1;
// Of either kind.
std::atomic<int> allocations = 0;

}  // namespace

void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

void* operator new(size_t size, std::align_val_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (allocations_left == 0 || posix_memalign(&memory, static_cast<size_t>(alignment), size) != 0) {
    throw std::bad_alloc();
  }
  if (allocations_left > 0) --allocations_left;
  return memory;
}
void* operator new(size_t size, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  void* memory = nullptr;
  return posix_memalign(&memory, static_cast<size_t>(alignment), size) == 0 ? memory : nullptr;
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace adaptpool::testing {
namespace {

// It lets no exception cross threads, and its threads start with no scratch.
class NewThreads : public Executor {
 public:
  int concurrency() const override { return 2; }
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) override {
    const std::jthread thread([&] {
      for (int64_t i = 0; i < count; ++i) task(i);
    });
  }
};

TEST(Host, GetsAStatusWhereverMemoryRunsOutAndThenTheRightResult) {
  const Tensor input = JobGenerator(1).Elements({DType::kFloat32, {3, 900, 900}});
  NewThreads threads;
  for (const Spec& spec : {Spec{.reduction = Reduction::kAvg, .output_size = {1, 1, 7}},
                           Spec{.output_size = {70, 70}, .return_indices = true}}) {
    const Plan plan = Plan::Create(input.info, spec).value();
    std::vector<Result> results = AllocateResults({&plan, 1}).value();
    const std::vector<OutputBuffers> buffers = BuffersOf(results);
    const std::jthread fresh([&] {
      allocations_left = 0;
      EXPECT_TRUE(absl::IsResourceExhausted(
          Stream::Create({&plan, 1}, buffers)->Append(input.data.span())));
      EXPECT_TRUE(absl::IsResourceExhausted(
          adaptpool::Run({&plan, 1}, input.data.span(), buffers, {&threads})));
      const Operator op = Operator::Create({&plan, 1}).value();
      absl::Status status;
      do {
        allocations_left = 2;
        status = op.Run(input.data.span(), buffers);
      } while (absl::IsResourceExhausted(status));
      allocations_left = -1;
      EXPECT_EQ(FindFault(input.view(), spec, results[0]), "");
    });
  }
}

TEST(Host, AWarmOperatorAllocatesNothingThoughOthersTakeTurns) {
  const Tensor input = JobGenerator(1).Elements({DType::kFloat32, {3, 900, 900}});
  Tensor gradient = Tensor::Allocate(input.info).value();
  std::vector<std::pair<Operator, std::vector<Result>>> layers;
  for (const Spec& spec : {Spec{.reduction = Reduction::kAvg, .output_size = {1, 1, 7}},
                           Spec{.reduction = Reduction::kAvg, .kernel = {3, 3}, .stride = {2, 2}},
                           Spec{.output_size = {70, 70}, .return_indices = true}}) {
    const Operator op = Operator::Create(input.info, {&spec, 1}).value();
    layers.emplace_back(op, AllocateResults(op.plans()).value());
  }
  int before = 0;
  for (int turn = 0; turn < 3; ++turn) {
    before = allocations;
    for (auto& [op, results] : layers) {
      const OutputBuffers buffers = results[0].buffers();
      ASSERT_TRUE(op.Run(input.data.span(), {&buffers, 1}).ok());
      ASSERT_TRUE(op.Backward(buffers.output, buffers.indices, gradient.data.span()).ok());
    }
  }
  EXPECT_EQ(allocations, before);
}

void FlushSubnormalsToZero() {
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#else
  std::fenv_t environment;
  std::fegetenv(&environment);
  environment.__fpcr |= 1U << 24;
  std::fesetenv(&environment);
#endif
}

TEST(Host, FloatModeChangesNoResultAndIsKept) {
  const std::vector<float> cells = {1e-40F, 3e-40F, 0, 0x1p-149F};
  const TensorView input = {{DType::kFloat32, {4}}, std::as_bytes(std::span(cells))};
  const std::vector<Spec> specs = {{.reduction = Reduction::kAvg, .output_size = {2}},
                                   {.output_size = {2}, .return_indices = true}};
  std::vector<Result> results;
  std::jthread([&] {
    FlushSubnormalsToZero();
    results = Pool(input, specs).value();
    const volatile float subnormal = cells[0];
    EXPECT_TRUE(subnormal * 2 == 0);
  }).join();
  for (size_t i = 0; i < specs.size(); ++i) EXPECT_EQ(FindFault(input, specs[i], results[i]), "");
}

TEST(Host, MayForkWhileAnotherThreadUsesBuffers) {
  constexpr int64_t kCached = 1 << 20;
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) Buffer::Allocate(kCached).IgnoreError();
  });
  for (int i = 0; i < 50; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      _exit(Buffer::Allocate(kCached).ok() ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace adaptpool::testing
