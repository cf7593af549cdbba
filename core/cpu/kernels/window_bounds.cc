// Lists evenly spread windows. For a long signal, scalar code would take as long as the pooling.

#include "core/cpu/kernels/window_bounds.h"

#include "core/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/cpu/kernels/window_bounds.cc"
#include "hwy/foreach_target.h"  // Includes this file once per target, so it must come first.

#include "core/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace adaptpool::internal::HWY_NAMESPACE {

// Steps through a vector of windows at a time.
class EvenCursor {
 public:
  HWY_INLINE explicit EvenCursor(const EvenWindows& windows)
      : denominator_(windows.denominator), scale_(windows.scale), leap_(windows.step) {
    const Tag<int32_t> d;
    starts_ = {hn::Set(d, windows.first.whole), hn::Set(d, windows.first.remainder)};
    // Each bit of a lane's number moves it on by that many windows, which leaves `leap_` a
    // vector's.
    for (int32_t bit = 1; bit < kLanes<int32_t>; bit *= 2) {
      const auto moves = hn::TestBit(hn::Iota(d, 0), hn::Set(d, bit));
      const Bounds moved = Advanced(starts_, leap_);
      starts_ = {hn::IfThenElse(moves, moved.whole, starts_.whole),
                 hn::IfThenElse(moves, moved.remainder, starts_.remainder)};
      const bool carries = 2 * leap_.remainder >= denominator_;
      // Lanes past the last window may wrap around.
      leap_ = {static_cast<int32_t>(int64_t{2} * leap_.whole + (carries ? scale_ : 0)),
               2 * leap_.remainder - (carries ? denominator_ : 0)};
    }
    // To round up is to round down after adding all but a whole step.
    ends_ = Advanced(Advanced(starts_, windows.width), {0, denominator_ - 1});
  }

  HWY_INLINE Vec<int32_t> starts() const { return starts_.whole; }
  HWY_INLINE Vec<int32_t> ends() const { return ends_.whole; }

  HWY_INLINE void Next() {
    starts_ = Advanced(starts_, leap_);
    ends_ = Advanced(ends_, leap_);
  }

 private:
  // A vector of Fractions.
  struct Bounds {
    // As for Partial.
    HWY_INLINE Bounds() {}  // NOLINT(modernize-use-equals-default)
    HWY_INLINE Bounds(Vec<int32_t> its_whole, Vec<int32_t> its_remainder)
        : whole(its_whole), remainder(its_remainder) {}

    Vec<int32_t> whole;
    Vec<int32_t> remainder;
  };

  HWY_INLINE Bounds Advanced(Bounds bounds, Fraction by) const {
    const Tag<int32_t> d;
    const auto carries = hn::Gt(bounds.remainder, hn::Set(d, denominator_ - by.remainder - 1));
    const auto whole = hn::Add(bounds.whole, hn::Set(d, by.whole));
    const auto remainder = hn::Add(bounds.remainder, hn::Set(d, by.remainder));
    return {hn::IfThenElse(carries, hn::Add(whole, hn::Set(d, scale_)), whole),
            hn::IfThenElse(carries, hn::Sub(remainder, hn::Set(d, denominator_)), remainder)};
  }

  int32_t denominator_;
  int32_t scale_;
  Fraction leap_;
  Bounds starts_;
  Bounds ends_;
};

void List(const EvenWindows& windows, int32_t count, int32_t* starts, int32_t* ends) {
  EvenCursor cursor(windows);
  for (int64_t i = 0; i < count; i += kLanes<int32_t>, cursor.Next()) {
    hn::StoreU(cursor.starts(), Tag<int32_t>(), starts + i);
    hn::StoreU(cursor.ends(), Tag<int32_t>(), ends + i);
  }
}

void ListWidths(const EvenWindows& windows, int32_t count, double* widths) {
  const Tag<double> d;
  EvenCursor cursor(windows);
  for (int64_t i = 0; i < count; i += kLanes<int32_t>, cursor.Next()) {
    int32_t lanes[kLanes<int32_t>];
    hn::StoreU(hn::Sub(cursor.ends(), cursor.starts()), Tag<int32_t>(), lanes);
    ADAPTPOOL_UNROLL
    for (int64_t lane = 0; lane < kLanes<int32_t>; lane += kLanes<double>) {
      const auto part = hn::LoadU(hn::Rebind<int32_t, Tag<double>>(), lanes + lane);
      hn::StoreU(hn::PromoteTo(d, part), d, widths + i + lane);
    }
  }
}

}  // namespace adaptpool::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace adaptpool::internal {

HWY_EXPORT(List);
HWY_EXPORT(ListWidths);

void ListEvenWindows(const EvenWindows& windows, int32_t count, int32_t* starts, int32_t* ends) {
  HWY_DYNAMIC_DISPATCH(List)(windows, count, starts, ends);
}

void ListEvenWidths(const EvenWindows& windows, int32_t count, double* widths) {
  HWY_DYNAMIC_DISPATCH(ListWidths)(windows, count, widths);
}

}  // namespace adaptpool::internal
#endif
