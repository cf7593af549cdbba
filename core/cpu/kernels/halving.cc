// The kernel of overviews.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/cpu/kernels/halving_kernels.h"
#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/halving.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR

HalveRowsFn HalvingTable(DType /*input*/, int64_t /*channels*/) { return nullptr; }

#else

// A vector for each channel, from pixels in memory, and back.
template <class D, size_t kCount>
HWY_INLINE void LoadChannels(D d, const std::byte* bytes, hn::Vec<D> (&v)[kCount]) {
  const auto* const from = reinterpret_cast<const hn::TFromD<D>*>(bytes);
  if constexpr (kCount == 1) v[0] = hn::LoadU(d, from);
  if constexpr (kCount == 2) hn::LoadInterleaved2(d, from, v[0], v[1]);
  if constexpr (kCount == 3) hn::LoadInterleaved3(d, from, v[0], v[1], v[2]);
  if constexpr (kCount == 4) hn::LoadInterleaved4(d, from, v[0], v[1], v[2], v[3]);
}

template <class D, size_t kCount>
HWY_INLINE void StoreChannels(const hn::Vec<D> (&v)[kCount], D d, hn::TFromD<D>* to) {
  if constexpr (kCount == 1) hn::StoreU(v[0], d, to);
  if constexpr (kCount == 2) hn::StoreInterleaved2(v[0], v[1], d, to);
  if constexpr (kCount == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to);
  if constexpr (kCount == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to);
}

template <typename T, int64_t kCount>
class Halver {
 public:
  static void HalveRows(const RowArgs& args, int64_t width, int64_t lane_bytes) {
    Halver halver;
    const int64_t pixels = args.columns / kCount;
    for (int64_t row = 0; row < args.rows; ++row) {
      const int64_t item = (args.first_window + row) / args.windows.count;
      const int32_t* const bound =
          args.windows.bounds + (args.first_window + row) % args.windows.count;
      const std::span terms(args.windows.positions + bound[0], args.windows.positions + bound[1]);
      std::byte* out = args.out.values + row * args.out_row_bytes;
      for (int64_t first = 0; first < pixels; first += kPiece) {
        int64_t count = std::min(kPiece, pixels - first);
        halver.AddPairs(args, args.source.values + item * args.item_bytes + first * kPixelBytes,
                        terms, count);
        count = (count + 1) / 2;
        for (int64_t made = 2; made < width; made *= 2) count = halver.Halve(count);
        if (lane_bytes == sizeof(T)) {
          halver.StoreMeans(count, std::countr_zero(terms.size() * width), out);
        } else {
          lane_bytes == 4 ? halver.Store<float>(count, out) : halver.Store<double>(count, out);
        }
        out += count * kCount * lane_bytes;
      }
    }
  }

 private:
  using Wide = hwy::MakeWide<T>;
  // The pixels that are taken at a time.
  static constexpr int64_t kPiece = 1024;
  static constexpr int64_t kPixelBytes = kCount * sizeof(T);
  static constexpr int64_t kStep = kLanes<int32_t>;

  // Sums past those of the `count` pixels are 0, to the end of their vector.
  HWY_INLINE void AddPairs(const RowArgs& in_memory, const std::byte* cells,
                           std::span<const int32_t> terms, int64_t count) {
    const int64_t position_bytes = in_memory.position_bytes;
    const int64_t distance = in_memory.source.prefetch_distance;
    for (int64_t i = 0; i < count; i += kLanes<T>, cells += kLanes<T> * kPixelBytes) {
      Vec<Wide> sums[kCount];
      ADAPTPOOL_UNROLL
      for (Vec<Wide>& sum : sums) sum = hn::Zero(Tag<Wide>());
      const auto add = [&](const std::byte* from) HWY_ATTR {
        Vec<T> channels[kCount];
        LoadChannels(Tag<T>(), from, channels);
        ADAPTPOOL_UNROLL
        for (int64_t c = 0; c < kCount; ++c) sums[c] = hn::Add(sums[c], hn::SumsOf2(channels[c]));
      };
      if (HWY_LIKELY(count - i >= kLanes<T>)) {
        for (const int32_t term : terms) {
          Prefetch<kLanes<T> * kPixelBytes>(cells + term * position_bytes, distance);
          add(cells + term * position_bytes);
        }
      } else {
        std::byte rest[kLanes<T> * kPixelBytes] = {};
        for (const int32_t term : terms) {
          std::memcpy(rest, cells + term * position_bytes, (count - i) * kPixelBytes);
          add(rest);
        }
      }
      const Tag<int32_t> d;
      ADAPTPOOL_UNROLL
      for (int64_t c = 0; c < kCount; ++c) {
        if constexpr (sizeof(T) == 1) {
          hn::Store(hn::PromoteLowerTo(d, sums[c]), d, sums_[c] + i / 2);
          hn::Store(hn::PromoteUpperTo(d, sums[c]), d, sums_[c] + i / 2 + kStep);
        } else {
          hn::Store(hn::BitCast(d, sums[c]), d, sums_[c] + i / 2);
        }
      }
    }
  }

  HWY_INLINE int64_t Halve(int64_t count) {
    const Tag<int32_t> d;
    for (int32_t* sums : sums_) {
      for (int64_t i = 0; i < count; i += 2 * kStep) {
        const auto low = hn::Load(d, sums + i);
        const auto high = i + kStep < count ? hn::Load(d, sums + i + kStep) : hn::Zero(d);
        hn::Store(hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low)), d,
                  sums + i / 2);
      }
    }
    return (count + 1) / 2;
  }

  template <typename Lane>
  HWY_INLINE void Store(int64_t count, std::byte* out) const {
    const Tag<Lane> d;
    for (int64_t i = 0; i < count; i += kLanes<Lane>) {
      Vec<Lane> channels[kCount];
      ADAPTPOOL_UNROLL
      for (int64_t c = 0; c < kCount; ++c) {
        const auto sums = hn::LoadU(hn::Rebind<int32_t, Tag<Lane> >(), sums_[c] + i);
        if constexpr (sizeof(Lane) == 4) {
          channels[c] = hn::ConvertTo(d, sums);
        } else {
          channels[c] = hn::PromoteTo(d, sums);
        }
      }
      StoreChannels(channels, d, reinterpret_cast<Lane*>(out) + i * kCount);
    }
  }

  // Divides by 2^shift. Just under a half is added, and 1 more to an odd quotient.
  HWY_INLINE void StoreMeans(int64_t count, int shift, std::byte* out) const {
    const Tag<int32_t> d;
    const auto rounded = [&](const int32_t* from) HWY_ATTR {
      const auto sums = hn::Load(d, from);
      const auto odd = hn::And(hn::ShiftRightSame(sums, shift), hn::Set(d, 1));
      return hn::ShiftRightSame(hn::Add(hn::Add(sums, odd), hn::Set(d, (1 << (shift - 1)) - 1)),
                                shift);
    };
    const hn::Rebind<T, Tag<int32_t> > narrow;
    for (int64_t i = 0; i < count; i += kStep, out += kStep * kPixelBytes) {
      hn::Vec<decltype(narrow)> channels[kCount];
      ADAPTPOOL_UNROLL
      for (int64_t c = 0; c < kCount; ++c)
        channels[c] = hn::DemoteTo(narrow, rounded(sums_[c] + i));
      if (HWY_LIKELY(count - i >= kStep)) {
        StoreChannels(channels, narrow, reinterpret_cast<T*>(out));
      } else {
        T rest[kStep * kCount];
        StoreChannels(channels, narrow, rest);
        std::memcpy(out, rest, (count - i) * kPixelBytes);
      }
    }
  }

  alignas(kMaxVectorBytes) int32_t sums_[kCount][kPiece / 2];
};

template <typename T>
HalveRowsFn HalvingKernelFor(int64_t channels) {
  constexpr HalveRowsFn kKernels[] = {Halver<T, 1>::HalveRows, Halver<T, 2>::HalveRows,
                                      Halver<T, 3>::HalveRows, Halver<T, 4>::HalveRows};
  return channels >= 1 && channels <= std::ssize(kKernels) ? kKernels[channels - 1] : nullptr;
}

HalveRowsFn HalvingTable(DType input, int64_t channels) {
  if (input == DType::kUInt8) return HalvingKernelFor<uint8_t>(channels);
  if (input == DType::kInt8) return HalvingKernelFor<int8_t>(channels);
  if (input == DType::kUInt16) return HalvingKernelFor<uint16_t>(channels);
  return input == DType::kInt16 ? HalvingKernelFor<int16_t>(channels) : nullptr;
}

#endif

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(HalvingTable);

HalveRowsFn HalvingKernelOf(DType input, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(HalvingTable)(input, channels);
}

}  // namespace adaptpool::internal
#endif
