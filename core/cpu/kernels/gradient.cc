// The kernels of a gradient. Each position gathers from the windows that hold it, which needs no
// atomics, fixes the order of additions and stores each line once.

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/cpu/kernels/gradient_kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/gradient.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <class From, class To>
void Convert(const std::byte* from, int64_t count, std::byte* to) {
  constexpr int64_t kStep = kLanes<typename From::Lane>;
  for (; count >= kStep; count -= kStep, from += kStep * From::kSize, to += kStep * To::kSize) {
    To::Store(From::Load(from), to);
  }
  if (count <= 0) return;
  std::byte rest[kMaxVectorBytes] = {};
  std::memcpy(rest, from, count * From::kSize);
  To::Store(From::Load(rest), rest);
  std::memcpy(to, rest, count * To::kSize);
}

// What it writes past its own results is written over next, and it stops at `end`.
template <typename T>
HWY_INLINE void StoreBefore(Vec<T> v, T* to, const T* end) {
  if (HWY_LIKELY(end - to >= kLanes<T>)) return hn::StoreU(v, Tag<T>(), to);
  hn::StoreN(v, Tag<T>(), to, end - to);
}

// With one element to a position, a stretch is one value.
template <typename T>
void FillStretches(const SpreadArgs& args, const T* from, const T* weights, T* to, const T* end) {
  for (int64_t row = 0; row < args.outer; ++row, from += args.windows) {
    for (const auto [positions, first, count] : args.stretches) {
      T sum = 0;
      for (int64_t i = 0, at = first; i < count; ++i, at += args.step)
        sum += from[at] * weights[at];
      const Vec<T> v = hn::Set(Tag<T>(), sum);
      StoreBefore<T>(v, to, end);
      // The stores in between are aligned.
      T* next = to + kLanes<T> - reinterpret_cast<uintptr_t>(to) / sizeof(T) % kLanes<T>;
      for (to += positions; to - next >= kLanes<T>; next += kLanes<T>)
        hn::StoreU(v, Tag<T>(), next);
      if (next < to) StoreBefore<T>(v, next, end);
    }
  }
}

// kCount is the number of windows, or -1 for any.
template <typename T, int64_t kCount>
HWY_INLINE T* SpreadStretch(const Stretch& stretch, const T* from, const T* weights, int64_t step,
                            int64_t inner, T* to, const T* end) {
  const Tag<T> d;
  const int64_t count = kCount < 0 ? stretch.count : kCount;
  Vec<T> known[2] = {hn::Zero(d), hn::Zero(d)};
  for (int64_t k = 0; k < kCount; ++k) known[k] = hn::Set(d, weights[k * step]);
  for (int64_t position = 0; position < stretch.positions; ++position, to += inner) {
    for (int64_t i = 0; i < inner; i += kLanes<T>) {
      Vec<T> sum = hn::Zero(d);
      for (int64_t k = 0; k < count; ++k) {
        const Vec<T> weight = kCount < 0 ? hn::Set(d, weights[k * step]) : known[k];
        sum = hn::Add(sum, hn::Mul(hn::LoadU(d, from + k * step * inner + i), weight));
      }
      StoreBefore<T>(sum, to + i, end);
    }
  }
  return to;
}

template <typename T>
void SpreadRows(const SpreadArgs& args, const T* from, const T* weights, T* to, const T* end) {
  const int64_t inner = args.inner;
  for (int64_t row = 0; row < args.outer; ++row, from += args.windows * inner) {
    for (const Stretch stretch : args.stretches) {
      const T* const own = from + stretch.first * inner;
      const T* const weight = weights + stretch.first;
      to = stretch.count == 1 ? SpreadStretch<T, 1>(stretch, own, weight, args.step, inner, to, end)
           : stretch.count == 2
               ? SpreadStretch<T, 2>(stretch, own, weight, args.step, inner, to, end)
               : SpreadStretch<T, -1>(stretch, own, weight, args.step, inner, to, end);
    }
  }
}

template <typename T>
void PickTerms(const SpreadArgs& args, const T* from, const T* weights, T* to, const T* end) {
  const Tag<T> d;
  const Tag<Index<T>> di;
  for (int64_t row = 0; row < args.outer; ++row) {
    T* next = to + row * args.positions * args.inner;
    const T* const own = from + row * args.windows * args.inner;
    const std::byte* lanes = args.pick_lanes;
    Vec<T> sum = hn::Zero(d);
    for (const Pick pick : args.picks) {
      const auto numbers = LoadBytes(di, lanes);
      lanes += kVectorBytes<T>;
      const auto terms =
          hn::Mul(hn::LoadU(d, own + pick.offset), hn::LoadU(d, weights + pick.offset));
      const auto picked = hn::TableLookupLanes(
          terms, hn::IndicesFromVec(d, hn::And(numbers, SetIndex<T>(kLanes<T> - 1))));
      sum = hn::Add(sum, hn::IfThenZeroElse(hn::RebindMask(d, hn::IsNegative(numbers)), picked));
      if (!pick.ends_vector) continue;
      StoreBefore<T>(sum, next, end);
      next += kLanes<T>;
      sum = hn::Zero(d);
    }
  }
}

template <typename T>
void Spread(const SpreadArgs& args) {
  T* const to = reinterpret_cast<T*>(args.to);
  const auto spread = !args.picks.empty() ? PickTerms<T>
                      : args.inner == 1   ? FillStretches<T>
                                          : SpreadRows<T>;
  spread(args, reinterpret_cast<const T*>(args.from), reinterpret_cast<const T*>(args.weights), to,
         to + args.outer * args.positions * args.inner);
}

template <class Element>
GradientKernels GradientKernelsFor() {
  using T = typename Element::Lane;
  return {kLanes<T>, sizeof(T), Convert<Element, Native<T>>, Convert<Native<T>, Element>,
          Spread<T>};
}

GradientKernels GradientTable(DType dtype) {
  if (dtype == DType::kFloat32) return GradientKernelsFor<Native<float>>();
  if (dtype == DType::kFloat64) return GradientKernelsFor<Native<double>>();
  return dtype == DType::kFloat16 ? GradientKernelsFor<Float16>() : GradientKernelsFor<BFloat16>();
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(GradientTable);

GradientKernels GradientKernelsOf(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(GradientTable)(dtype);
}

}  // namespace adaptpool::internal
#endif
