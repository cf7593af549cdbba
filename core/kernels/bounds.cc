// Lists evenly spread windows. For a long signal, scalar code would take as long as the pooling.

#include "core/kernels/bounds.h"

#include "core/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/bounds.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// A vector of Fractions.
struct Bounds {
  Vec<int32_t> whole;
  Vec<int32_t> remainder;
};

HWY_INLINE Bounds Advanced(Bounds bounds, Fraction by, const EvenWindows& windows) {
  const Tag<int32_t> d;
  const auto remainder = hn::Add(bounds.remainder, hn::Set(d, by.remainder));
  const auto carries = hn::Gt(remainder, hn::Set(d, windows.denominator - 1));
  return {hn::Add(hn::Add(bounds.whole, hn::Set(d, by.whole)),
                  hn::IfThenElseZero(carries, hn::Set(d, windows.scale))),
          hn::Sub(remainder, hn::IfThenElseZero(carries, hn::Set(d, windows.denominator)))};
}

void List(EvenWindows windows, int32_t count, int32_t* starts, int32_t* ends) {
  const Tag<int32_t> d;
  Bounds bounds = {hn::Set(d, windows.first.whole), hn::Set(d, windows.first.remainder)};
  // Each bit of a lane's number moves it on by that many windows, which leaves `leap` a vector's.
  Fraction leap = windows.step;
  for (int32_t bit = 1; bit < kLanes<int32_t>; bit *= 2) {
    const auto moves = hn::TestBit(hn::Iota(d, 0), hn::Set(d, bit));
    const Bounds moved = Advanced(bounds, leap, windows);
    bounds = {hn::IfThenElse(moves, moved.whole, bounds.whole),
              hn::IfThenElse(moves, moved.remainder, bounds.remainder)};
    const bool carries = 2 * leap.remainder >= windows.denominator;
    // Lanes past the last window may wrap around.
    leap = {static_cast<int32_t>(int64_t{2} * leap.whole + (carries ? windows.scale : 0)),
            2 * leap.remainder - (carries ? windows.denominator : 0)};
  }
  for (int32_t i = 0; i < count; i += kLanes<int32_t>) {
    const Bounds end = Advanced(bounds, windows.width, windows);
    const auto exact = hn::Eq(end.remainder, hn::Zero(d));
    hn::StoreU(bounds.whole, d, starts + i);
    hn::StoreU(hn::Add(end.whole, hn::IfThenZeroElse(exact, hn::Set(d, windows.scale))), d,
               ends + i);
    bounds = Advanced(bounds, leap, windows);
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(List);

void ListEvenWindows(const EvenWindows& windows, int32_t count, int32_t* starts, int32_t* ends) {
  HWY_DYNAMIC_DISPATCH(List)(windows, count, starts, ends);
}

}  // namespace adaptpool::internal
#endif
