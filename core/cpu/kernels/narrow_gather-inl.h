// Reduces narrow windows, one to a lane: see GatherArgs. It takes a window's cells in the same
// order as the kernel of narrow_transposed-inl.h.

#if defined(ADAPTPOOL_CORE_CPU_KERNELS_NARROW_GATHER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_GATHER_INL_H_
#undef ADAPTPOOL_CORE_CPU_KERNELS_NARROW_GATHER_INL_H_
#else
#define ADAPTPOOL_CORE_CPU_KERNELS_NARROW_GATHER_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/lanes-inl.h"
#include "core/cpu/kernels/reductions-inl.h"
#include "core/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Rows that start at listed elements. Loading blocks of them beats a hardware gather severalfold.
template <typename T>
struct ListedRows {
  HWY_INLINE const std::byte* operator[](int64_t row) const {
    return base + offsets[row] * kBytes<T>;
  }

  const std::byte* base;
  const int32_t* offsets;
};

template <class R, typename T, bool kSecondPass>
void GatherRow(const GatherArgs& args) {
  using I = Index<T>;
  constexpr int64_t kSide = kBlockLanes<T>;
  const Feeder<R, T, kSecondPass> feeder(args.source.flip);
  const Source source = args.source;
  const auto [spans, offsets, widest, dilation, channels] = args.windows;
  // Which columns of a block are cells of the lane's own channel, and how many.
  bool is_cell[kSide] = {};
  int64_t cells = 0;
  for (int64_t column = 0; column < kSide; column += channels * dilation, ++cells)
    is_cell[column] = true;

  for (int64_t i = 0; i < spans.count; i += kLanes<T>) {
    const auto end = LoadInt32<I>(spans.ends + i);
    auto position = LoadInt32<I>(spans.starts + i);
    Partial<T> partial = feeder.Start(position);
    for (int64_t term = 0; term < widest; term += cells * dilation) {
      const int64_t offset = term * channels * kBytes<T>;
      Prefetch<kSide * kVectorBytes<T>>(source.values + offsets[i] * kBytes<T>,
                                        source.prefetch_distance + offset * kLanes<T>);
      Vec<T> values[kSide];
      Vec<I> indices[kSide];
      LoadColumns<T>(ListedRows<T>{source.values + offset, offsets + i}, values);
      if constexpr (kSecondPass) {
        LoadColumns<I>(ListedRows<I>{source.indices + offset, offsets + i}, indices);
      }
      ADAPTPOOL_UNROLL
      for (int64_t column = 0; column < kSide; ++column) {
        if (!is_cell[column]) continue;
        auto index = position;
        if constexpr (kSecondPass) index = hn::Add(index, indices[column]);
        partial =
            Select(hn::Lt(position, end), feeder.Feed(partial, values[column], index), partial);
        position = hn::Add(position, SetIndex<T>(dilation));
      }
    }
    StorePartial<R::kIndexed>(partial, args.out + i * kBytes<T>);
  }
}

template <class R, typename T>
void Gather(const GatherArgs& args) {
  args.source.indices ? GatherRow<R, T, R::kIndexed>(args) : GatherRow<R, T, false>(args);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
