#include "core/cpu/passes/tile_writer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <tuple>
#include <utility>

#include "core/cpu/passes/overflowed_sums.h"

namespace adaptpool::internal {
namespace {

constexpr int64_t kCountBytes = sizeof(int64_t);

// Whether most outputs would have left even a large L3 cache before the job ends.
bool OutgrowsCaches(const CpuPlan& plan) {
  const int64_t outputs = SaturatingAdd(plan.geometry.output_bytes, plan.geometry.index_bytes);
  return outputs >= (8 << 20) && SaturatingAdd(plan.geometry.input_bytes, outputs) >= (48 << 20);
}

}  // namespace

void Replicate(std::byte* bytes, int64_t filled, int64_t total) {
  for (; filled < total; filled *= 2) {
    std::memcpy(bytes + filled, bytes, std::min(filled, total - filled));
  }
}

void TileWriter::Prepare() {
  const TileKey old = std::exchange(key_, {});
  const TileRef& ref = *ref_;
  const Box& bins = ref.tile.bins;
  const int trailing = ref.group.first_trailing;
  value_bytes_ = SizeOf(ref.plan.geometry.output.dtype);
  index_bytes_ = ref.plan.geometry.indices ? SizeOf(ref.plan.geometry.indices->dtype) : 0;
  row_results_ = ref.row_results();
  target_shape_ = ref.group.expands
                      ? Shape::Of({bins[0].size(), bins[1].size(), bins[2].size(), bins[3].size()})
                      : ref.plan.layout().output;

  // An axis continues the run of those after it only if the tile has all of their bins.
  int partial = kAxes - 1;
  while (partial >= 0 && bins[partial].size() == target_shape_.length[partial]) --partial;
  contiguous_rows_ = partial < 0 ? INT64_MAX : Volume(bins, partial, trailing);

  if (ref.plan.kernels.divides()) divisors_.Prepare(ref, old);
  for (int axis = 0; ref.group.expands && axis < kChannels; ++axis) {
    Range* outputs = outputs_of_bins_[axis].Reserve(bins[axis].size());
    for (int64_t bin = bins[axis].begin; bin < bins[axis].end; ++bin) {
      *outputs++ = ref.group.windows[axis].OutputsOf(bin);
    }
  }
  key_ = TileKey::Of(ref);
}

void TileWriter::Begin(const TileRef& ref, OutputBuffers outputs) {
  ref_ = &ref;
  outputs_ = outputs;
  if (key_ != TileKey::Of(ref)) Prepare();
  target_ = {outputs.output.data(), outputs.indices.data()};
  target_counts_ = outputs.counts.empty() ? nullptr : outputs.counts.data();
  // Rounded means gain more from being written by the kernel that makes them.
  const bool rounds = ref.plan.halve_rows != nullptr && !IsFloat(ref.plan.geometry.output.dtype);
  streams_ =
      !ref.group.expands && !ref.plan.geometry.counts_cells && !rounds && OutgrowsCaches(ref.plan);
  const int64_t item = ref.group.OutputItemOf(ref.tile.items.begin);
  first_offset_ = item * target_shape_.elements + target_shape_.Offset(FirstPoint(ref.tile.bins));
  if (ref.group.expands) {
    first_offset_ = 0;
    const int64_t results = ref.rows() * row_results_;
    ThreadScratch& scratch = ThreadScratch::Get();
    target_ = scratch.staged.Reserve(results * std::max(value_bytes_, index_bytes_));
    if (target_counts_ != nullptr) {
      target_counts_ = scratch.staged_counts.Reserve(results * kCountBytes);
    }
  }
}

int64_t TileWriter::OffsetOfRow(int64_t row) const {
  const TileRef& ref = *ref_;
  const Box& bins = ref.tile.bins;
  int64_t offset = first_offset_;
  for (int axis = ref.group.first_trailing - 1; axis >= 0; --axis) {
    if (bins[axis].size() == 1) continue;
    offset += row % bins[axis].size() * target_shape_.stride[axis];
    row /= bins[axis].size();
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
  const int64_t row_bytes =
      (row_results_ >= MeanDivisors::kLongRow ? 1 : run.size()) * row_results_ * size;
  return {bytes, streams_ && (reinterpret_cast<uintptr_t>(bytes) | row_bytes) % kCacheLine == 0};
}

void TileWriter::Write(const ResultRows& results, StoreIndicesFn store_indices,
                       int64_t index_bytes) {
  const Kernels& kernels = ref_->plan.kernels;
  ForEachRun(results.rows, [&](Range run, int64_t to) {
    const int64_t from = (run.begin - results.rows.begin) * row_results_;
    const int64_t count = run.size() * row_results_;
    if (results.finished) {
      if (results.values != ContiguousValues()) {
        std::memcpy(target_.values + to * value_bytes_, results.values + from * value_bytes_,
                    count * value_bytes_);
      }
      if (results.counts != nullptr) {
        std::memcpy(target_counts_ + to * kCountBytes, results.counts + from * kCountBytes,
                    count * kCountBytes);
      }
      return;
    }
    const std::byte* const counts =
        results.counts != nullptr ? results.counts + from * kernels.lane_bytes : nullptr;
    StoreArgs args = {.lanes = results.values + from * kernels.lane_bytes,
                      .count = count,
                      .flip = kernels.flip,
                      .avoided = ref_->plan.geometry.summing.avoided,
                      .extra_sums = results.extra_sums != nullptr
                                        ? results.extra_sums + from * kernels.lane_bytes
                                        : nullptr,
                      .out = TargetOf(target_.values, value_bytes_, run, to)};
    if (kernels.divides()) divisors_.Set(*ref_, run, counts, args);
    kernels.store_values(args);
    if (index_bytes_ > 0) {
      store_indices(results.indices + from * index_bytes, count, results.index_base,
                    TargetOf(target_.indices, index_bytes_, run, to));
    }
    if (counts == nullptr) return;
    kernels.lane_bytes == 4 ? WriteCounts<float>(results, {from, from + count}, to)
                            : WriteCounts<double>(results, {from, from + count}, to);
  });
}

template <typename Lane>
void TileWriter::WriteCounts(const ResultRows& results, Range some, int64_t to) const {
  const PlanState& plan = ref_->plan.geometry;
  // Seldom does a window have too few, and this loop is in SIMD.
  const auto* const lanes = reinterpret_cast<const Lane*>(results.counts);
  const auto least = static_cast<Lane>(plan.min_count);
  int doubtful = target_counts_ != nullptr || results.count_errors != nullptr ? 1 : 0;
  for (int64_t i = some.begin; i < some.end; ++i) doubtful |= lanes[i] < least ? 1 : 0;
  for (int64_t i = some.begin; doubtful != 0 && i < some.end; ++i, ++to) {
    const int64_t count = results.CountOf<Lane>(i);
    if (target_counts_ != nullptr)
      std::memcpy(target_counts_ + to * kCountBytes, &count, kCountBytes);
    if (count >= plan.min_count) continue;
    std::memcpy(target_.values + to * value_bytes_, &plan.empty_window_bits, value_bytes_);
    if (index_bytes_ > 0) std::memset(target_.indices + to * index_bytes_, 0xFF, index_bytes_);
  }
}

bool TileWriter::WroteOnlyFinite() const {
  bool finite = true;
  ForEachRun({0, ref_->rows()}, [&](Range run, int64_t to) {
    finite &= AllFinite(ref_->plan.geometry.output.dtype, target_.values + to * value_bytes_,
                        run.size() * row_results_);
  });
  return finite;
}

void TileWriter::Replace(int64_t result, double value) {
  const int64_t to = OffsetOfRow(result / row_results_) + result % row_results_;
  std::ignore =
      StoreFromDouble(ref_->plan.geometry.output.dtype, value, target_.values + to * value_bytes_);
}

// Copies the staged bins of one item, from `axis` on, to all of their outputs.
void TileWriter::Expand(int axis, int64_t element_bytes, const std::byte* from,
                        std::byte* to) const {
  const Box& bins = ref_->tile.bins;
  const Shape& output = ref_->plan.layout().output;
  const int64_t staged_bytes = target_shape_.stride[axis] * element_bytes;
  const int64_t output_bytes = output.stride[axis] * element_bytes;
  // Whether the tile has every output after this axis, and whether those need no expanding.
  bool whole = true;
  bool verbatim = true;
  for (int later = axis + 1; later < kAxes; ++later) {
    const Windows& windows = ref_->group.windows[later];
    whole &= bins[later].size() == windows.bins() && !windows.scattered();
    verbatim &= !windows.deduplicated();
  }

  const Range* outputs = outputs_of_bins_[axis].data();
  for (int64_t bin = 0; bin < bins[axis].size(); ++bin, from += staged_bytes) {
    for (int64_t i = outputs[bin].begin; i < outputs[bin].end; ++i) {
      std::byte* const place = to + i * output_bytes;
      if (axis == kLastPooled || (whole && verbatim)) {
        std::memcpy(place + bins[kChannels].begin * element_bytes, from, staged_bytes);
      } else {
        Expand(axis + 1, element_bytes, from, place);
      }
      if (whole) {
        Replicate(place, output_bytes, (outputs[bin].end - i) * output_bytes);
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
    const int64_t first = ref.group.OutputItemOf(ref.tile.items.begin);
    for (int64_t item = 0; item < ref.tile.items.size(); ++item) {
      Expand(0, bytes, staged + item * target_shape_.elements * bytes,
             output + (first + item) * ref.plan.layout().output.elements * bytes);
    }
  };
  expand(value_bytes_, target_.values, outputs_.output.data());
  if (index_bytes_ > 0) expand(index_bytes_, target_.indices, outputs_.indices.data());
  if (target_counts_ != nullptr) expand(kCountBytes, target_counts_, outputs_.counts.data());
}

}  // namespace adaptpool::internal
