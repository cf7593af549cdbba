#include "core/plan/windows.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

namespace adaptpool::internal {
namespace {

// How many cells windows lose at one end, if the outermost loses `overhang`.
int64_t ClippedCells(int64_t overhang, int64_t stride, int64_t windows) {
  if (overhang <= 0) return 0;
  const int64_t clipped = std::min(windows, CeilDiv(overhang, stride));
  return clipped * overhang - clipped * (clipped - 1) / 2 * stride;
}

}  // namespace

int64_t FixedAxis::Outputs(int64_t length) const {
  const int64_t room = length - (span() - 2 * padding);
  if (room < 0) return ceil_mode && -room < stride ? 1 : 0;
  const int64_t outputs = SaturatingAdd(room / stride, 1);
  // As in PyTorch, a window may not start in the padding at the end.
  const bool one_more =
      ceil_mode && room % stride != 0 && SaturatingMul(outputs, stride) - padding < length;
  return one_more ? outputs + 1 : outputs;
}

Windows Windows::Adaptive(int64_t length, int64_t outputs) {
  Windows windows;
  windows.length_ = length;
  windows.bins_ = windows.outputs_ = outputs;
  return windows;
}

Windows Windows::Area(int64_t length, int64_t outputs) {
  Windows windows = Adaptive(length, outputs);
  if (outputs == 0 || length % outputs == 0) return windows;
  const int64_t common = std::gcd(length, outputs);
  windows.share_unit_ =
      static_cast<double>(common * std::bit_floor<uint64_t>(std::min(length, outputs) / common));
  return windows;
}

Windows Windows::Fixed(int64_t length, const FixedAxis& pool) {
  Windows windows = Adaptive(length, pool.Outputs(length));
  windows.kind_ = Kind::kFixed;
  windows.span_ = pool.span();
  windows.dilation_ = pool.kernel > 1 ? pool.dilation : 1;
  windows.stride_ = pool.stride;
  windows.padding_ = pool.padding;
  windows.count_padding_ = pool.count_padding && pool.padding > 0;
  return windows;
}

Windows Windows::OfRegion(int64_t length, Range box, int64_t outputs, bool wide) {
  Windows windows = Adaptive(length, outputs);
  windows.kind_ = wide ? Kind::kWideRegion : Kind::kRegion;
  windows.box_ = box;
  return windows;
}

Windows Windows::Listed(int64_t length, int64_t outputs, const SpanChain& chain) {
  Windows windows = Adaptive(length, outputs);
  windows.kind_ = Kind::kListed;
  windows.bins_ = std::ssize(chain.windows);
  windows.chain_ = &chain;
  return windows;
}

Windows Windows::Scaled(int64_t factor) const {
  Windows windows = *this;
  windows.scale_ *= factor;
  return windows;
}

// An upsampling has two sorts of window: bin 2j is [j, j + 1), and bin 2j + 1 is [j, j + 2).
Windows Windows::Deduplicated() const {
  Windows windows = *this;
  windows.kind_ = Kind::kDistinct;
  windows.bins_ = 2 * length_ - 1;
  return windows;
}

Range Windows::OutputsOf(int64_t bin) const {
  if (kind_ == Kind::kListed) bin = chain_->outputs[bin];
  if (!deduplicated()) return {bin, bin + 1};
  const auto first_output = [&](int64_t of) {
    const Quotient edge = MulDiv((of + 1) / 2, outputs_, length_);
    return of % 2 == 0 ? edge.ceil() : edge.floor;
  };
  return {first_output(bin), first_output(bin + 1)};
}

FixedAxis Windows::AsFixed() const {
  if (kind_ != Kind::kFixed) return {.kernel = 1, .stride = 1};
  return {.kernel = SaturatingMul(CeilDiv(span_, dilation_), scale_),
          .stride = bins_ == 1 ? 1 : SaturatingMul(stride_, scale_),
          .padding = SaturatingMul(padding_, scale_),
          .dilation = dilation_};
}

bool Windows::is_identity() const {
  if (kind_ == Kind::kFixed) return span_ == 1 && stride_ == 1 && scale_ == 1;
  return kind_ == Kind::kAdaptive && outputs_ == length_ && scale_ == 1;
}

bool Windows::is_global() const {
  if (outputs_ != 1 || count_padding_ || dilation_ > 1) return false;
  return kind_ == Kind::kAdaptive || (kind_ == Kind::kFixed && FixedWindow(0).size() == length_);
}

template <typename Float>
Range Windows::Bin(int64_t bin) const {
  const Float size = static_cast<Float>(box_.size()) / static_cast<Float>(outputs_);
  const auto start = static_cast<int64_t>(static_cast<Float>(bin) * size);
  const Float far = static_cast<Float>(bin + 1) * size;
  auto end = static_cast<int64_t>(far);
  if (static_cast<Float>(end) < far) ++end;
  // Past 2^24 bins, float32 may give a bin the same bound twice.
  return {std::clamp<int64_t>(box_.begin + start, 0, length_),
          std::clamp<int64_t>(box_.begin + std::max(end, start + 1), 0, length_)};
}

Range Windows::operator[](int64_t bin) const {
  Range window;
  switch (kind_) {
    case Kind::kAdaptive:
      window = {MulDiv(bin, length_, outputs_).floor, MulDiv(bin + 1, length_, outputs_).ceil()};
      break;
    case Kind::kDistinct:
      window = {bin / 2, (bin + 1) / 2 + 1};
      break;
    case Kind::kFixed:
      window = FixedWindow(bin);
      break;
    case Kind::kRegion:
      window = Bin<float>(bin);
      break;
    case Kind::kWideRegion:
      window = Bin<double>(bin);
      break;
    case Kind::kListed:
      window = chain_->windows[bin];
      break;
  }
  return {window.begin * scale_, window.end * scale_};
}

// Very few are quicker to list one by one.
bool Windows::AreEven(Range bins, int64_t span) const {
  constexpr int64_t kFits = 1 << 28;
  return (kind_ == Kind::kAdaptive || kind_ == Kind::kFixed) && bins.size() > 2 &&
         std::max({outputs_, span, SaturatingMul(span_, scale_)}) < kFits;
}

EvenWindows Windows::Even(Range bins, int64_t origin) const {
  const auto fraction = [](int64_t whole, int64_t remainder = 0) {
    return Fraction{static_cast<int32_t>(whole), static_cast<int32_t>(remainder)};
  };
  EvenWindows even = {.scale = static_cast<int32_t>(scale_)};
  if (kind_ == Kind::kFixed) {
    even.first = fraction((bins.begin * stride_ - padding_) * scale_ - origin);
    even.step = fraction(advance());
    even.width = fraction(span_ * scale_);
  } else {
    const Quotient first = MulDiv(bins.begin, length_, outputs_);
    even.first = fraction(first.floor * scale_ - origin, first.remainder);
    even.step = even.width = fraction(length_ / outputs_ * scale_, length_ % outputs_);
    even.denominator = static_cast<int32_t>(outputs_);
  }
  return even;
}

int64_t Windows::FirstFrom(int64_t bin, int64_t from) const {
  if (dilation_ == 1) return from;
  const int64_t past = (from - (bin * stride_ - padding_)) % dilation_;
  return past == 0 ? from : SaturatingAdd(from, dilation_ - past);
}

int64_t Windows::Size(int64_t bin) const {
  const Range span = (*this)[bin];
  if (dilation_ == 1) return span.size();
  return CeilDiv(std::max<int64_t>(span.end - FirstFrom(bin, span.begin), 0), dilation_);
}

double Windows::Share(int64_t bin, int64_t position) const {
  if (!has_shares()) return 1;
  return Share(MulDiv(bin, length_, outputs_), MulDiv(bin + 1, length_, outputs_), position);
}

void Windows::ListEdgeShares(Range bins, Range block, double* first, double* last) const {
  const Quotient step = MulDiv(1, length_, outputs_);
  Quotient end = MulDiv(bins.begin, length_, outputs_);
  for (int64_t i = 0; i < bins.size(); ++i) {
    const Quotient start = end;
    const bool carries = start.remainder >= outputs_ - step.remainder;
    end = {start.floor + step.floor + (carries ? 1 : 0),
           start.remainder + (step.remainder - (carries ? outputs_ : 0))};
    first[i] = Share(start, end, std::max(start.floor, block.begin));
    last[i] = Share(start, end, std::min(end.ceil(), block.end) - 1);
  }
}

double Windows::Divisor(int64_t bin) const {
  if (has_shares()) return ShareOf(length_);
  if (!count_padding_) return static_cast<double>(Size(bin));
  // What ceil_mode adds past the padding never counts.
  const int64_t padded =
      std::min(span_ - padding_, length_ - (bin * stride_ - padding_)) + padding_;
  return static_cast<double>(CeilDiv(padded, dilation_)) * static_cast<double>(scale_);
}

bool Windows::AreWhole(Range bins) const {
  return bins.begin * stride_ >= padding_ &&
         span_ <= length_ - ((bins.end - 1) * stride_ - padding_);
}

bool Windows::LieIn(Range bins, Range range) const {
  return range.size() == length() ||
         ((*this)[bins.begin].begin >= range.begin && (*this)[bins.end - 1].end <= range.end);
}

bool Windows::AreAlike(Range a, Range b) const {
  if (a == b) return true;
  if (a.size() != b.size() || (kind_ != Kind::kAdaptive && kind_ != Kind::kFixed)) return false;
  // Clipped alike, these may still differ in their positions or their divisors.
  if ((dilation_ > 1 || count_padding_) && !(AreWhole(a) && AreWhole(b))) return false;
  // The steps from bound to bound have two sizes, or else only grow or shrink. So they are all
  // equal if their sum is their count times the first.
  const auto is_steady = [&](Range bins, Range first, int64_t step) {
    const Range last = (*this)[bins.end - 1];
    const int64_t distance = SaturatingMul(bins.size() - 1, step);
    return bins.size() == 1 ||
           ((*this)[bins.begin + 1] == Range{first.begin + step, first.end + step} &&
            last.begin - first.begin == distance && last.end - first.end == distance);
  };
  const Range first_a = (*this)[a.begin];
  const Range first_b = (*this)[b.begin];
  const int64_t step = a.size() == 1 ? 0 : (*this)[a.begin + 1].begin - first_a.begin;
  return first_a.size() == first_b.size() && is_steady(a, first_a, step) &&
         is_steady(b, first_b, step);
}

Range Windows::SteadyBins() const {
  if (kind_ == Kind::kAdaptive && length_ % outputs_ == 0) return {0, bins_};
  if (kind_ != Kind::kFixed) return {};
  const int64_t first = std::min(CeilDiv(padding_, stride_), bins_);
  return {first,
          FirstWhere({first, bins_}, [&](int64_t bin) { return !AreWhole({bin, bin + 1}); })};
}

Range Windows::BinsOverlapping(Range range) const {
  const Windows& self = *this;
  if (bins_ == 0) return {};
  if (self[0].end > range.begin && self[bins_ - 1].begin < range.end) return {0, bins_};
  const int64_t first =
      FirstWhere({0, bins_}, [&](int64_t c) { return self[c].end > range.begin; });
  return {first, FirstWhere({first, bins_}, [&](int64_t c) { return self[c].begin >= range.end; })};
}

int64_t Windows::widest() const {
  if (outputs_ == 0) return 0;
  int64_t width = 2;
  if (kind_ == Kind::kAdaptive) {
    width = length_ / outputs_ + std::min<int64_t>(length_ % outputs_, 2);
  } else if (kind_ == Kind::kFixed) {
    width = span_;
  } else if (kind_ == Kind::kListed) {
    width = chain_->widest;
  } else if (kind_ != Kind::kDistinct) {
    // Each bound is rounded outwards, after float32 has moved it by up to 2^-22 of the box.
    width = CeilDiv(box_.size(), outputs_) + 2 + (box_.size() >> 21);
  }
  return std::min(width, length_) * scale_;
}

int64_t Windows::advance() const {
  if (kind_ == Kind::kFixed) return std::min(stride_, length_) * scale_;
  if (kind_ == Kind::kListed) return chain_->longest_step;
  const int64_t covered = box_.empty() ? length_ : box_.size();
  return CeilDiv(covered, bins_) * scale_;
}

int64_t Windows::MostOverACell(Range bins) const {
  if (kind_ == Kind::kListed) return chain_->most_over_a_cell;
  const int64_t span = (*this)[bins.end - 1].end - (*this)[bins.begin].begin;
  return MulDiv(bins.size(), std::min(widest(), span), span).ceil() + 1;
}

bool Windows::DividesByPowersOfTwo() const {
  const bool equally_wide =
      kind_ == Kind::kFixed ? !overhangs() : kind_ == Kind::kAdaptive && length_ % outputs_ <= 1;
  return !count_padding_ && !has_shares() && dilation_ == 1 && (equally_wide || widest() <= 2) &&
         std::has_single_bit(static_cast<uint64_t>(widest()));
}

int64_t Windows::TotalWidth() const {
  if (kind_ == Kind::kListed) return chain_->total_width;
  if (dilation_ > 1) return SaturatingMul(bins_, CeilDiv(widest(), dilation_));
  if (kind_ == Kind::kFixed) {
    const int64_t unclipped = SaturatingMul(bins_, span_);
    if (unclipped == INT64_MAX) return unclipped;
    const int64_t last_overhang = (bins_ - 1) * stride_ - length_ + (span_ - padding_);
    return SaturatingMul(unclipped - ClippedCells(padding_, stride_, bins_) -
                             ClippedCells(last_overhang, stride_, bins_),
                         scale_);
  }
  // Neighbours share one cell at most.
  const Range bins = BinsOverlapping({0, length()});
  if (bins.empty()) return 0;
  const int64_t covered = (*this)[bins.end - 1].end - (*this)[bins.begin].begin;
  return SaturatingAdd(covered, SaturatingMul(bins.size() - 1, scale_));
}

}  // namespace adaptpool::internal
