// Seeded inputs and specs for the property tests.

#ifndef ADAPTPOOL_TESTS_CORE_RANDOM_JOBS_H_
#define ADAPTPOOL_TESTS_CORE_RANDOM_JOBS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <span>
#include <string>

#include "adaptpool/spec.h"
#include "adaptpool/tensor.h"

namespace adaptpool::testing {

enum class WindowKind : uint8_t { kAdaptive, kFixed, kLengths, kSpans, kRegions };

struct RandomJob {
  std::string Describe() const;

  Tensor input;
  Spec spec;
};

class JobGenerator {
 public:
  explicit JobGenerator(uint64_t seed) : random_(seed) {}

  // Both ends are included. Unlike std's distributions, this is the same on every platform.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(high - low + 1));
  }
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  int64_t OneOf(std::initializer_list<int64_t> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  // A job of any dtype, layout and reduction that reads and writes about `elements` at most.
  RandomJob Job(WindowKind kind, int64_t elements);
  RandomJob AnyJob(int64_t elements) {
    return Job(static_cast<WindowKind>(Between(0, 4)), elements);
  }

  // A spec that has no windows yet.
  Spec AnyReduction();

  // Gives an avg or a sum that has its windows a rule for them, and perhaps an output dtype.
  void ChooseSumming(DType input, Spec& spec);

  // Adds a mask, a value to ignore or both, to a spec that pools `axes` from `first` on.
  void LeaveCellsOut(const Tensor& input, int first, int axes, Spec& spec);

  // An adaptive spec for any axes of `input`.
  Spec AdaptiveSpec(const TensorInfo& input);

  // Elements in one of several styles: wide-ranging, full of ties, with NaN, inf and -0, or so
  // large that their sums overflow.
  Tensor Elements(const TensorInfo& info);

 private:
  std::vector<int64_t> ShapeOfMask(const TensorInfo& input, int first, int axes);
  // Only if they go with the rest of the spec.
  void AddWeights(const TensorInfo& input, int first, int axes, Spec& spec);
  int64_t Length();
  int64_t OutputSize(int64_t length);
  std::vector<Window> Spans(int64_t length);
  void AddWindows(WindowKind kind, const TensorInfo& input, int first, int axes, Spec& spec);

  std::mt19937_64 random_;
};

// Bytes that touch an inaccessible page, so that reading or writing past that end crashes.
class GuardedBytes {
 public:
  // `gap` bytes lie between the end and the page. With a negative one, the start touches a page.
  GuardedBytes(size_t size, int64_t gap);
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes();

  std::span<std::byte> span() const { return bytes_; }

 private:
  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
};

}  // namespace adaptpool::testing

#endif  // ADAPTPOOL_TESTS_CORE_RANDOM_JOBS_H_
