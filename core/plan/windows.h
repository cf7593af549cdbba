#ifndef ADAPTPOOL_CORE_PLAN_WINDOWS_H_
#define ADAPTPOOL_CORE_PLAN_WINDOWS_H_

#include <cstdint>

#include "core/base/arithmetic.h"
#include "core/base/range.h"
#include "core/plan/span_chains.h"

namespace adaptpool::internal {

// whole + scale * remainder / denominator, where the remainder is below the denominator.
struct Fraction {
  int32_t whole = 0;
  int32_t remainder = 0;
};

// Window i starts at first + i * step, and ends `width` later. Its start is rounded down, and its
// end up, to a whole number of `scale`s. No number here, nor any bound, reaches 2^29.
struct EvenWindows {
  Fraction first;
  Fraction step;
  Fraction width;
  int32_t denominator = 1;
  int32_t scale = 1;
};

// A fixed pool along one axis.
struct FixedAxis {
  // From a window's first cell to its last. It saturates.
  int64_t span() const { return SaturatingAdd(SaturatingMul(kernel - 1, dilation), 1); }
  // How many windows an axis has, which may be none.
  int64_t Outputs(int64_t length) const;

  int64_t kernel = 0;
  int64_t stride = 0;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool ceil_mode = false;
  bool count_padding = false;
};

// The windows of one axis, computed on demand. Their starts and their ends never decrease.
//
// A *bin* is a window's number among those that get reduced. Bin i gives output i, except after
// Deduplicated() and for some spans.
class Windows {
 public:
  // One window on an axis of length 1.
  Windows() = default;

  static Windows Adaptive(int64_t length, int64_t outputs);
  static Windows Identity(int64_t length) { return Adaptive(length, length); }
  // As Adaptive, but a cell counts by the share of it that lies inside.
  static Windows Area(int64_t length, int64_t outputs);
  static Windows Fixed(int64_t length, const FixedAxis& pool);
  // The bins of ROI pooling over `box`, which may reach outside the axis. Their bounds are computed
  // in float32 unless `wide`. Bins at either end may be empty.
  static Windows OfRegion(int64_t length, Range box, int64_t outputs, bool wide);
  // Some of an axis's `outputs` spans. `chain` must outlive them.
  static Windows Listed(int64_t length, int64_t outputs, const SpanChain& chain);

  // The same windows on an axis merged with the next, whose `factor` cells they all cover.
  Windows Scaled(int64_t factor) const;

  // Whether Deduplicated() applies, and would divide the number of bins by about `factor` / 2.
  bool Repeats(int64_t factor) const {
    return kind_ == Kind::kAdaptive && !has_shares() && outputs_ / factor >= length_;
  }
  // The windows of an upsampling with each distinct one listed once.
  Windows Deduplicated() const;
  bool deduplicated() const { return kind_ == Kind::kDistinct; }
  // Whether the bins give only some of the outputs, or give them out of order.
  bool scattered() const { return kind_ == Kind::kListed && !chain_->in_place; }
  // There may be none.
  Range OutputsOf(int64_t bin) const;

  int64_t length() const { return length_ * scale_; }
  int64_t bins() const { return bins_; }
  int64_t outputs() const { return outputs_; }
  // The bins of a fixed pool, on the axis as merging has scaled it. Others give a pool that has one
  // cell in each window.
  FixedAxis AsFixed() const;
  // These two are those of a fixed pool.
  int64_t stride() const { return stride_; }
  int64_t dilation() const { return dilation_; }
  // Whether a fixed pool's first or last window reaches outside the axis.
  bool overhangs() const { return kind_ == Kind::kFixed && !AreWhole({0, bins_}); }
  bool counts_padding() const { return count_padding_; }
  bool is_identity() const;
  // One window, which covers the axis and counts no padding.
  bool is_global() const;

  // The part of the axis that a window spans. With a dilation, not all of that is in the window.
  Range operator[](int64_t bin) const;
  // The window's first position from `from` on, which is in its span. The result may lie past that.
  int64_t FirstFrom(int64_t bin, int64_t from) const;
  // How many positions of the axis the window has.
  int64_t Size(int64_t bin) const;

  // The bins that overlap `range` of the axis.
  Range BinsOverlapping(Range range) const;

  // No window spans more.
  int64_t widest() const;
  // About how far one window starts after the one before; at least 1.
  int64_t advance() const;
  // About the most of `bins` that hold one cell.
  int64_t MostOverACell(Range bins) const;
  // The sum of the windows' sizes, saturating. For a region, and with a dilation, it is an upper
  // bound.
  int64_t TotalWidth() const;

  // Whether the windows of `bins` lie inside `range` of the axis.
  bool LieIn(Range bins, Range range) const;
  // True only if the windows of `a` are those of `b`, moved along the axis.
  bool AreAlike(Range a, Range b) const;

  // Some bins, or none, whose windows are equally wide and start `advance()` apart.
  Range SteadyBins() const;

  // Whether some cells lie only partly in their windows. Shares are whole numbers times a power of
  // two, so that sums of small integers stay exact, and the largest is from 1 to 2.
  bool has_shares() const { return share_unit_ > 0; }
  // The share of a cell that lies wholly inside.
  double WholeShare() const { return has_shares() ? ShareOf(outputs_) : 1; }
  double Share(int64_t bin, int64_t position) const;
  // Lists the shares of each window's first and last cell within `block`.
  void ListEdgeShares(Range bins, Range block, double* first, double* last) const;

  // What avg divides by.
  double Divisor(int64_t bin) const;
  // True only if every divisor is a power of two.
  bool DividesByPowersOfTwo() const;

  // Whether Even applies to `bins`, which cover `span` of the axis, and is worth its setting up.
  bool AreEven(Range bins, int64_t span) const;
  // The windows of `bins`, unclipped and counted from `origin`.
  EvenWindows Even(Range bins, int64_t origin) const;

 private:
  enum class Kind : uint8_t { kAdaptive, kDistinct, kFixed, kRegion, kWideRegion, kListed };

  Range FixedWindow(int64_t bin) const {
    const int64_t start = bin * stride_ - padding_;
    return {std::max<int64_t>(start, 0), start + std::min(span_, length_ - start)};
  }
  // A cell has `outputs_` parts, and a window `length_`.
  double ShareOf(int64_t parts) const { return static_cast<double>(parts) / share_unit_; }
  double Share(Quotient start, Quotient end, int64_t position) const {
    return ShareOf((position == end.floor ? end.remainder : outputs_) -
                   (position == start.floor ? start.remainder : 0));
  }
  // Whether these windows of a fixed pool lie inside the axis.
  bool AreWhole(Range bins) const;
  template <typename Float>
  Range Bin(int64_t bin) const;

  Kind kind_ = Kind::kAdaptive;
  bool count_padding_ = false;
  int64_t length_ = 1;  // Before scaling, as are all the sizes here.
  int64_t bins_ = 1;
  int64_t outputs_ = 1;
  int64_t scale_ = 1;
  int64_t span_ = 0;
  int64_t dilation_ = 1;
  int64_t stride_ = 0;
  int64_t padding_ = 0;
  double share_unit_ = 0;  // In parts.
  Range box_;
  const SpanChain* chain_ = nullptr;
};

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_WINDOWS_H_
