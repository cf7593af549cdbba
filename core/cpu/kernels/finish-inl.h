// Turns partial results into outputs: merging blocks, dividing, narrowing and storing.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_FINISH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_FINISH_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_FINISH_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_FINISH_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <class R, typename T>
void MergeBlock(const std::byte* values, const std::byte* indices, int64_t count, Partials total) {
  const Tag<T> d;
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const Partials at = total + i * kBytes<T>;
    const Partial<T> before = LoadPartial<R::kSums, T>(at);
    // An index of 1 comes out where the later block wins.
    const Partial<T> later = {LoadBytes(d, values + i * kBytes<T>), SetIndex<T>(1)};
    const auto inside = hn::FirstN(d, HWY_MIN(count - i, kLanes<T>));
    Partial<T> after = R::Accumulate(before, later);
    if constexpr (R::kSums && hwy::IsFloat<T>()) {
      after = Select(hn::IsFinite(after.value), after,
                     {after.value, hn::BitCast(Tag<Index<T>>(), before.value)});
    }
    after = Select(inside, after, before);
    StorePartial<R::kSums>(after, at);
    if constexpr (R::kIndexed) {
      const Tag<int64_t> d64;
      HWY_ALIGN Index<T> wins[kLanes<T>];
      hn::Store(after.index, Tag<Index<T>>(), wins);
      for (int64_t lane = 0; lane < kLanes<T>; lane += kLanes<int64_t>) {
        const int64_t offset = (i + lane) * kBytes<int64_t>;
        const auto won = hn::Eq(LoadAsInt64(wins + lane), hn::Set(d64, 1));
        StoreBytes(hn::IfThenElse(won, LoadBytes(d64, indices + offset),
                                  LoadBytes(d64, total.indices + offset)),
                   d64, total.indices + offset);
      }
    }
  }
}

template <typename T>
void Divisors(const double* row_sizes, int64_t rows, const double* column_sizes, int64_t columns,
              std::byte* out) {
  const Tag<double> d;
  const hn::Rebind<T, Tag<double>> lanes;
  for (int64_t row = 0; row < rows; ++row, out += columns * kBytes<T>) {
    const auto row_size = hn::Set(lanes, static_cast<T>(row_sizes[row]));
    for (int64_t column = 0; column < columns; column += kLanes<double>) {
      const auto size = hn::LoadU(d, column_sizes + column);
      if constexpr (sizeof(T) == sizeof(double)) {
        StoreBytes(hn::Mul(row_size, size), lanes, out + column * kBytes<T>);
      } else {
        StoreBytes(hn::Mul(row_size, hn::DemoteTo(lanes, size)), lanes, out + column * kBytes<T>);
      }
    }
  }
}

// Has `writer` write whole lines of outputs past the caches, which spares reading them first.
template <int64_t kStep, int64_t kSize, class Writer>
HWY_INLINE void StreamLines(const Writer& writer, int64_t count, std::byte* out) {
  const Tag<uint32_t> d;
  for (int64_t i = 0; i < count; i += kCacheLine / kSize) {
    std::byte line[kCacheLine];
    ADAPTPOOL_UNROLL
    for (int64_t j = 0; j < kCacheLine / kSize; j += kStep) writer.Write(i + j, line + j * kSize);
    ADAPTPOOL_UNROLL
    for (int64_t part = 0; part < kCacheLine; part += kVectorBytes<uint32_t>) {
      hn::Stream(LoadBytes(d, line + part), d, reinterpret_cast<uint32_t*>(out + i * kSize + part));
    }
  }
}

// A line that is not streamed is read before it is written.
inline constexpr int64_t kOutputPrefetchBytes = 8192;

// Has `writer` write exactly `count` outputs of `kSize` bytes, `kStep` at a time.
template <int64_t kStep, int64_t kSize, class Writer>
HWY_INLINE void WriteExactly(const Writer& writer, int64_t count, Target target) {
  std::byte* const out = target.bytes;
  if (target.streamed) return StreamLines<kStep, kSize>(writer, count, out);
  constexpr int64_t kLineOutputs = kCacheLine / kSize;
  if (kStep > 1 && static_cast<size_t>(count) < kStep) {
    std::byte vector[kStep * kSize];
    writer.Write(0, vector);
    std::memcpy(out, vector, count * kSize);
    return;
  }
  for (int64_t i = 0; i < count; i += kLineOutputs) {
    Prefetch(out + i * kSize, kOutputPrefetchBytes);
    if (count - i < kLineOutputs) {
      for (; i < count - kStep; i += kStep) writer.Write(i, out + i * kSize);
      return writer.Write(count - kStep, out + (count - kStep) * kSize);
    }
    ADAPTPOOL_UNROLL
    for (int64_t j = 0; j < kLineOutputs; j += kStep) writer.Write(i + j, out + (i + j) * kSize);
  }
}

// Exact for a power of two, whose exponent it negates.
template <typename T>
HWY_INLINE Vec<T> Reciprocal(Vec<T> power_of_two) {
  const Tag<Index<T>> di;
  const auto one = hn::BitCast(di, hn::Set(Tag<T>(), 1));
  return hn::BitCast(Tag<T>(), hn::Sub(hn::Add(one, one), hn::BitCast(di, power_of_two)));
}

// Which NaN an addition passes on is up to the compiler, so all become one. A zero becomes
// positive, as it is in a sum that starts from zero.
template <typename T>
HWY_INLINE Vec<T> Canonical(Vec<T> sum) {
  const auto nan = hn::Set(Tag<T>(), std::numeric_limits<T>::quiet_NaN());
#if HWY_TARGET == HWY_AVX3
  // A digit for each class of value. 0 gives `nan`, 8 gives zero and 1 keeps it.
  const auto table = SetIndex<T>(0x11111800).raw;
  if constexpr (sizeof(T) == 4) {
    return {_mm512_fixupimm_ps(nan.raw, sum.raw, table, 0)};
  } else {
    return {_mm512_fixupimm_pd(nan.raw, sum.raw, table, 0)};
  }
#else
  return hn::IfThenElse(hn::IsNaN(sum), nan, hn::Add(sum, hn::Zero(Tag<T>())));
#endif
}

// A true division, or a product that equals it, so that the mean of equal values is that value.
template <typename T, bool kPowersOfTwo>
HWY_INLINE Vec<T> Mean(Vec<T> sum, Vec<T> size) {
  sum = Canonical<T>(sum);
  return kPowersOfTwo ? hn::Mul(sum, Reciprocal<T>(size)) : hn::Div(sum, size);
}

template <class Element, bool kPowersOfTwo>
struct MeanWriter {
  using T = typename Element::Lane;

  HWY_INLINE void Write(int64_t i, std::byte* out) const {
    const Tag<T> d;
    const auto size = hn::Mul(hn::Set(d, row_size), LoadBytes(d, column_sizes + i * kBytes<T>));
    const auto sum = LoadBytes(d, lanes + i * kBytes<T>);
    auto mean = Mean<T, kPowersOfTwo>(sum, size);
    if constexpr (requires { &Element::Fitted; }) mean = Element::Fitted(mean, sum, avoided);
    Element::Store(mean, out);
  }

  const std::byte* lanes;
  const std::byte* column_sizes;
  T row_size;
  T avoided;
};

template <class Element>
struct ValueWriter {
  using T = typename Element::Lane;

  HWY_INLINE void Write(int64_t i, std::byte* out) const {
    Element::Store(hn::Xor(LoadBytes(Tag<T>(), lanes + i * kBytes<T>), SetBits<T>(flip)), out);
  }

  const std::byte* lanes;
  uint64_t flip;
};

template <class Element, bool kDivides, bool kPowersOfTwo = false>
void StoreValues(const StoreArgs& in_memory) {
  using T = typename Element::Lane;
  if constexpr (kDivides && !kPowersOfTwo) {
    if (in_memory.powers_of_two) return StoreValues<Element, true, true>(in_memory);
  }
  const StoreArgs args = in_memory;
  if constexpr (kDivides) {
    for (int64_t row = 0, done = 0; done < args.count; ++row, done += args.columns) {
      const MeanWriter<Element, kPowersOfTwo> writer = {
          args.lanes + done * kBytes<T>, args.column_sizes,
          args.row_sizes != nullptr ? static_cast<T>(args.row_sizes[row]) : 1,
          static_cast<T>(args.avoided)};
      WriteExactly<kLanes<T>, Element::kSize>(
          writer, std::min(args.columns, args.count - done),
          {args.out.bytes + done * Element::kSize, args.out.streamed});
    }
  } else {
    WriteExactly<kLanes<T>, Element::kSize>(ValueWriter<Element>{args.lanes, args.flip}, args.count,
                                            args.out);
  }
}

template <typename From, typename To>
struct IndexWriter {
  HWY_INLINE void Write(int64_t i, std::byte* out) const {
    const auto index = hn::Add(LoadAsInt64(lanes + i), hn::Set(Tag<int64_t>(), base));
    if constexpr (sizeof(To) == sizeof(int64_t)) {
      StoreBytes(index, Tag<int64_t>(), out);
    } else {
      const hn::Rebind<uint32_t, Tag<uint64_t>> d32;
      StoreBytes(hn::TruncateTo(d32, hn::BitCast(Tag<uint64_t>(), index)), d32, out);
    }
  }

  const From* lanes;
  int64_t base;
};

template <typename From, typename To>
void StoreIndices(const std::byte* lanes, int64_t count, int64_t base, Target out) {
  WriteExactly<kLanes<int64_t>, sizeof(To)>(
      IndexWriter<From, To>{reinterpret_cast<const From*>(lanes), base}, count, out);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
