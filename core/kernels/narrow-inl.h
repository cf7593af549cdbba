// Reduces windows that are too narrow to fill a vector: see AcrossArgs and GatherArgs. Which of the
// two runs depends on the batch, so both must take a window's cells in the same order.

#if defined(ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#undef ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#else
#define ADAPTPOOL_CORE_KERNELS_NARROW_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "core/kernels/kernels.h"
#include "core/kernels/lanes-inl.h"
#include "core/kernels/reductions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

template <class R, typename T, bool kSecondPass>
void AcrossRows(const AcrossArgs& args) {
  const Feeder<R, T, kSecondPass> feeder(args.source);
  const Source source = args.source;
  const Taps windows = args.windows;
  const int64_t position_bytes = args.channels * kVectorBytes<T>;
  const int64_t origin = -args.first_position * position_bytes;
  Partials out = args.out;
  for (int64_t window = 0; window < windows.count; ++window) {
    const int32_t* first = windows.positions + windows.bounds[window];
    const int32_t* last = windows.positions + windows.bounds[window + 1];
    int64_t channel = origin;
    do {
      Partial<T> partial = feeder.Start(SetIndex<T>(*first));
      const int32_t* tap = first;
      do {
        const int64_t offset = *tap * position_bytes + channel;
        partial = feeder.Feed(partial, LoadBytes(Tag<T>(), source.values + offset),
                              feeder.IndexAt(source.indices, offset, SetIndex<T>(*tap)));
      } while (++tap != last);
      StorePartial<R::kIndexed>(partial, out);
      out = out + kVectorBytes<T>;
      channel += kVectorBytes<T>;
    } while (channel != origin + position_bytes);
  }
}

template <class R, typename T, bool kSecondPass>
void GatherRow(const GatherArgs& args) {
  using I = Index<T>;
  const Feeder<R, T, kSecondPass> feeder(args.source);
  const auto* values = reinterpret_cast<const T*>(args.source.values);
  const auto* indices = reinterpret_cast<const I*>(args.source.indices);
  const auto channels = SetIndex<T>(args.channels);
  for (int64_t i = 0; i < args.windows.count; i += kLanes<T>) {
    const auto end = LoadInt32<I>(args.windows.ends + i);
    auto position = LoadInt32<I>(args.windows.starts + i);
    auto offset = LoadInt32<I>(args.offsets + i);
    Partial<T> partial = feeder.Start(position);
    for (int64_t tap = 0; tap < args.widest; ++tap) {
      const auto inside = hn::Lt(position, end);
      const auto safe_offset = hn::IfThenElseZero(inside, offset);
      auto index = position;
      if constexpr (kSecondPass) {
        index = hn::Add(index, hn::GatherIndex(Tag<I>(), indices, safe_offset));
      }
      const auto value = hn::GatherIndex(Tag<T>(), values, safe_offset);
      partial = Select(inside, feeder.Feed(partial, value, index), partial);
      position = hn::Add(position, SetIndex<T>(1));
      offset = hn::Add(offset, channels);
    }
    StorePartial<R::kIndexed>(partial, args.out + i * kBytes<T>);
  }
}

template <class R, typename T>
void Across(const AcrossArgs& args) {
  args.source.indices ? AcrossRows<R, T, R::kIndexed>(args) : AcrossRows<R, T, false>(args);
}

template <class R, typename T>
void Gather(const GatherArgs& args) {
  args.source.indices ? GatherRow<R, T, R::kIndexed>(args) : GatherRow<R, T, false>(args);
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
