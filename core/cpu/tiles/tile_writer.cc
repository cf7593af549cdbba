#include "core/cpu/tiles/tile_writer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/cpu/tiles/overflowed_sums.h"

namespace adaptpool::internal {
namespace {

// Rows of this many results are divided one by one. Shorter ones would waste lanes, so they are
// divided as one row, by a table of every divisor.
constexpr int64_t kLongRow = 64;
constexpr int64_t kSmallItem = 2048;  // In results.
// The table is short, to leave room in the L1 cache, and is used over and over.
constexpr int64_t kLeastPeriod = 512;
constexpr double kOne = 1;

// Whether most outputs would have left even a large L3 cache before the job ends.
bool OutgrowsCaches(const CpuPlan& plan) {
  const int64_t outputs = SaturatingAdd(plan.geometry.output_bytes, plan.geometry.index_bytes);
  return outputs >= (8 << 20) && SaturatingAdd(plan.geometry.input_bytes, outputs) >= (48 << 20);
}

// The divisor of each cell of the axes [first, last), in row-major order.
void ListTileDivisors(const TileRef& ref, int first, int last, Scratch<double>& axis_scratch,
                      Scratch<double>& list) {
  double* sizes = list.Reserve(Volume(ref.tile.cells, first, last));
  int64_t count = last == kAxes ? ref.tile.cells[kChannels].size() : 1;
  std::fill_n(sizes, count, 1);
  for (int axis = std::min(last, kChannels) - 1; axis >= first; --axis) {
    const Range cells = ref.tile.cells[axis];
    const bool alone = count == 1 && sizes[0] == 1;
    double* const factors = alone ? sizes : axis_scratch.Reserve(cells.size());
    ListDivisors(ref.group.windows[axis], cells, factors);
    // Backwards, since the first cell's entries are read to make the others'.
    for (int64_t cell = cells.size() - 1; !alone && cell >= 0; --cell) {
      for (int64_t i = 0; i < count; ++i) sizes[cell * count + i] = sizes[i] * factors[cell];
    }
    count *= cells.size();
  }
}

// Fills `total` bytes with copies of the first `filled`.
void Replicate(std::byte* bytes, int64_t filled, int64_t total) {
  for (; filled < total; filled *= 2) {
    std::memcpy(bytes + filled, bytes, std::min(filled, total - filled));
  }
}

}  // namespace

void TileWriter::Prepare() {
  const TileKey old = std::exchange(key_, {});
  const TileRef& ref = *ref_;
  const Box& cells = ref.tile.cells;
  const int trailing = ref.group.first_trailing;
  value_bytes_ = SizeOf(ref.plan.geometry.output.dtype);
  index_bytes_ = ref.plan.geometry.indices ? SizeOf(ref.plan.geometry.indices->dtype) : 0;
  row_results_ = ref.row_results();
  item_rows_ = Volume(cells, 0, trailing);
  target_shape_ =
      ref.group.expands
          ? Shape::Of({cells[0].size(), cells[1].size(), cells[2].size(), cells[3].size()})
          : ref.plan.layout().output;

  // An axis continues the run of those after it only if the tile has all of their cells.
  int partial = kAxes - 1;
  while (partial >= 0 && cells[partial].size() == target_shape_.length[partial]) --partial;
  contiguous_rows_ = partial < 0 ? INT64_MAX : Volume(cells, partial, trailing);

  if (ref.plan.kernels.divides()) {
    ListTileDivisors(ref, 0, trailing, axis_sizes_, leading_sizes_);
    bool same_rows = old.SharesGroup(TileKey::Of(ref));
    for (int axis = trailing; same_rows && axis < kAxes; ++axis) {
      same_rows = ref.group.windows[axis].AreAlike(old.cells[axis], cells[axis]);
    }
    if (!same_rows) ListTileDivisors(ref, trailing, kAxes, axis_sizes_, trailing_sizes_);
    const double* sizes = leading_sizes_.data();
    equal_rows_ = std::equal(sizes + 1, sizes + item_rows_, sizes);
    powers_of_two_ = std::ranges::all_of(ref.group.windows, &Windows::DividesByPowersOfTwo);
    divisor_rows_ = {};
    period_rows_ = std::lcm(equal_rows_ ? 1 : item_rows_,
                            kCacheLine / std::gcd(kCacheLine, row_results_ * value_bytes_));
    period_rows_ = RoundUp(CeilDiv(kLeastPeriod, row_results_), period_rows_);
    if (!same_rows && row_results_ >= kLongRow) {
      const Kernels& kernels = ref.plan.kernels;
      kernels.divisors(&kOne, 1, trailing_sizes_.data(), row_results_,
                       divisors_.Reserve(row_results_ * kernels.lane_bytes));
    }
  }
  for (int axis = 0; ref.group.expands && axis < kChannels; ++axis) {
    int64_t* first = first_outputs_[axis].Reserve(cells[axis].size() + 1);
    for (int64_t cell = cells[axis].begin; cell <= cells[axis].end; ++cell) {
      *first++ = ref.group.windows[axis].FirstOutput(cell);
    }
  }
  key_ = TileKey::Of(ref);
}

void TileWriter::Begin(const TileRef& ref, OutputBuffers outputs) {
  ref_ = &ref;
  outputs_ = outputs;
  if (key_ != TileKey::Of(ref)) Prepare();
  target_ = {outputs.output.data(), outputs.indices.data()};
  streams_ = !ref.group.expands && OutgrowsCaches(ref.plan);
  const int64_t item = ref.group.first_output_item + ref.tile.items.begin - ref.group.items.begin;
  first_offset_ = item * target_shape_.elements + target_shape_.Offset(FirstPoint(ref.tile.cells));
  if (ref.group.expands) {
    first_offset_ = 0;
    const int64_t results = ref.rows() * row_results_;
    target_ = {staged_values_.Reserve(results * value_bytes_),
               staged_indices_.Reserve(results * index_bytes_)};
  }
}

const double* TileWriter::RowSizes(int64_t phase, int64_t rows) {
  if (phase + rows <= item_rows_) return leading_sizes_.data() + phase;
  double* sizes = row_sizes_.Reserve(rows);
  for (int64_t row = 0; row < rows; ++row) {
    sizes[row] = leading_sizes_.data()[phase];
    if (++phase == item_rows_) phase = 0;
  }
  return sizes;
}

void TileWriter::SetDivisors(Range rows, StoreArgs& args) {
  const Kernels& kernels = ref_->plan.kernels;
  const int64_t phase = equal_rows_ ? 0 : rows.begin % item_rows_;
  const int64_t row_bytes = row_results_ * kernels.lane_bytes;
  args.powers_of_two = powers_of_two_;
  if (row_results_ >= kLongRow) {
    args.columns = row_results_;
    args.row_sizes = RowSizes(phase, rows.size());
    args.column_sizes = divisors_.data();
    return;
  }
  const int64_t listed = std::min(rows.size(), period_rows_);
  args.columns = listed * row_results_;
  if (phase < divisor_rows_.begin || phase + listed > divisor_rows_.end) {
    // The divisors of a small item serve at every phase.
    const bool small = !equal_rows_ && item_rows_ * row_results_ <= kSmallItem;
    divisor_rows_ = small ? Range{0, item_rows_ + listed} : Range{phase, phase + listed};
    kernels.divisors(RowSizes(divisor_rows_.begin, divisor_rows_.size()), divisor_rows_.size(),
                     trailing_sizes_.data(), row_results_,
                     divisors_.Reserve(divisor_rows_.size() * row_bytes));
  }
  args.column_sizes = divisors_.data() + (phase - divisor_rows_.begin) * row_bytes;
}

int64_t TileWriter::OffsetOfRow(int64_t row) const {
  const TileRef& ref = *ref_;
  const Box& cells = ref.tile.cells;
  int64_t offset = first_offset_;
  for (int axis = ref.group.first_trailing - 1; axis >= 0; --axis) {
    if (cells[axis].size() == 1) continue;
    offset += row % cells[axis].size() * target_shape_.stride[axis];
    row /= cells[axis].size();
  }
  return offset + row * target_shape_.elements;
}

template <class Visit>
void TileWriter::ForEachRun(Range rows, Visit visit) const {
  int64_t run = contiguous_rows_ -
                (rows.begin < contiguous_rows_ ? rows.begin : rows.begin % contiguous_rows_);
  for (int64_t row = rows.begin; row < rows.end; row += run, run = contiguous_rows_) {
    run = std::min(run, rows.end - row);
    visit(Range{row, row + run},
          row < contiguous_rows_ ? first_offset_ + row * row_results_ : OffsetOfRow(row));
  }
}

Target TileWriter::TargetOf(std::byte* outputs, int64_t size, Range run, int64_t to) const {
  std::byte* const bytes = outputs + to * size;
  // Long rows may be written one by one.
  const int64_t row_bytes = (row_results_ >= kLongRow ? 1 : run.size()) * row_results_ * size;
  return {bytes, streams_ && (reinterpret_cast<uintptr_t>(bytes) | row_bytes) % kCacheLine == 0};
}

void TileWriter::Write(const ResultRows& results, StoreIndicesFn store_indices,
                       int64_t index_bytes) {
  const Kernels& kernels = ref_->plan.kernels;
  ForEachRun(results.rows, [&](Range run, int64_t to) {
    const int64_t from = (run.begin - results.rows.begin) * row_results_;
    const int64_t count = run.size() * row_results_;
    StoreArgs args = {.lanes = results.values + from * kernels.lane_bytes,
                      .count = count,
                      .flip = kernels.flip,

                      .out = TargetOf(target_.values, value_bytes_, run, to)};
    if (kernels.divides()) SetDivisors(run, args);
    kernels.store_values(args);
    if (index_bytes_ == 0) return;
    store_indices(results.indices + from * index_bytes, count, results.index_base,
                  TargetOf(target_.indices, index_bytes_, run, to));
  });
}

bool TileWriter::WroteOnlyFinite() const {
  bool finite = true;
  ForEachRun({0, ref_->rows()}, [&](Range run, int64_t to) {
    finite &= AllFinite(ref_->plan.geometry.output.dtype, target_.values + to * value_bytes_,
                        run.size() * row_results_);
  });
  return finite;
}

void TileWriter::Replace(int64_t result, double mean) {
  const int64_t to = OffsetOfRow(result / row_results_) + result % row_results_;
  std::ignore =
      StoreFromDouble(ref_->plan.geometry.output.dtype, mean, target_.values + to * value_bytes_);
}

// Copies the staged cells of one item, from `axis` on, to all of their outputs.
void TileWriter::Expand(int axis, int64_t element_bytes, const std::byte* from,
                        std::byte* to) const {
  const Box& cells = ref_->tile.cells;
  const Shape& output = ref_->plan.layout().output;
  const int64_t staged_bytes = target_shape_.stride[axis] * element_bytes;
  const int64_t output_bytes = output.stride[axis] * element_bytes;
  // Whether the tile has every cell after this axis, and whether those need no expanding.
  bool whole = true;
  bool verbatim = true;
  for (int later = axis + 1; later < kAxes; ++later) {
    whole &= cells[later].size() == ref_->group.windows[later].cells();
    verbatim &= !ref_->group.windows[later].deduplicated();
  }

  const int64_t* first = first_outputs_[axis].data();
  for (int64_t cell = 0; cell < cells[axis].size(); ++cell, from += staged_bytes) {
    for (int64_t i = first[cell]; i < first[cell + 1]; ++i) {
      std::byte* const place = to + i * output_bytes;
      if (axis == kLastPooled || (whole && verbatim)) {
        std::memcpy(place + cells[kChannels].begin * element_bytes, from, staged_bytes);
      } else {
        Expand(axis + 1, element_bytes, from, place);
      }
      if (whole) {
        Replicate(place, output_bytes, (first[cell + 1] - i) * output_bytes);
        break;
      }
    }
  }
}

void TileWriter::End() {
  const TileRef& ref = *ref_;
  if (streams_) FinishStreaming();
  if (!ref.group.expands) return;
  const auto expand = [&](int64_t bytes, const std::byte* staged, std::byte* output) {
    const int64_t first =
        ref.group.first_output_item + ref.tile.items.begin - ref.group.items.begin;
    for (int64_t item = 0; item < ref.tile.items.size(); ++item) {
      Expand(0, bytes, staged + item * target_shape_.elements * bytes,
             output + (first + item) * ref.plan.layout().output.elements * bytes);
    }
  };
  expand(value_bytes_, target_.values, outputs_.output.data());
  if (index_bytes_ > 0) expand(index_bytes_, target_.indices, outputs_.indices.data());
}

}  // namespace adaptpool::internal
