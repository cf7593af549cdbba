#include "core/taps.h"

#include <algorithm>
#include <cstdint>

#include "core/arithmetic.h"
#include "core/range.h"

namespace adaptpool::internal {
namespace {

// Columns that are transposed at a time, and results that are transposed back. Both fit the L1
// cache.
constexpr int64_t kStripColumns = 192;
constexpr int64_t kStripResults = 128;

Range SpanOf(const Taps& windows, int64_t window) {
  return {windows.positions[windows.bounds[window]],
          windows.positions[windows.bounds[window + 1] - 1] + 1};
}

}  // namespace

void TapList::Build(const AxisWindows (&axes)[kChannels], int first, int last) {
  static constexpr int32_t kUnit[] = {0, 1};
  Spans spans[kChannels];
  int64_t strides[kChannels] = {};
  int64_t size = 1;
  count_ = widest_ = 1;
  // The axes in use go last, where the loops below are cheapest.
  for (int slot = 0; slot < kChannels; ++slot) {
    const int axis = slot + last - kChannels;
    spans[slot] = axis < first ? Spans{kUnit, kUnit + 1, 1} : axes[axis].spans();
    if (axis >= first) strides[slot] = axes[axis].stride;
    int64_t total = 0;
    int32_t widest = 0;
    for (int64_t i = 0; i < spans[slot].count; ++i) {
      const int32_t width = spans[slot].ends[i] - spans[slot].starts[i];
      total += width;
      widest = std::max(widest, width);
    }
    size *= total;
    widest_ *= widest;
    count_ *= spans[slot].count;
  }

  int32_t* const begin = positions_.Reserve(size);
  int32_t* position = begin;
  int32_t* bound = bounds_.Reserve(count_ + 1);
  *bound = 0;
  const auto [planes, rows, columns] = spans;
  for (int64_t i = 0; i < planes.count; ++i) {
    for (int64_t j = 0; j < rows.count; ++j) {
      for (int64_t k = 0; k < columns.count; ++k) {
        for (int64_t z = planes.starts[i]; z < planes.ends[i]; ++z) {
          for (int64_t y = rows.starts[j]; y < rows.ends[j]; ++y) {
            const int64_t row = z * strides[0] + y * strides[1];
            for (int64_t x = columns.starts[k], end = columns.ends[k]; x < end; ++x) {
              *position++ = static_cast<int32_t>(row + x * strides[2]);
            }
          }
        }
        *++bound = static_cast<int32_t>(position - begin);
      }
    }
  }
}

void AcrossTables::CutStrips(const Taps& windows, int64_t channels, int64_t lanes) {
  strips_.clear();
  int64_t waiting = 0;
  for (int64_t next = 0; next < windows.count;) {
    const int64_t first = next;
    Range span = SpanOf(windows, first);
    bool flushes = false;
    while (true) {
      waiting += channels;
      const int64_t left = (windows.count - ++next) * channels;
      flushes = left == 0 || (waiting >= kStripResults && left >= lanes);
      if (flushes) break;
      const Range window = SpanOf(windows, next);
      const Range both = {std::min(span.begin, window.begin), std::max(span.end, window.end)};
      if (both.size() * channels > std::max<int64_t>(kStripColumns, 2 * window.size() * channels))
        break;
      span = both;
    }
    strips_.push_back({.first_column = static_cast<int32_t>(span.begin * channels),
                       .columns = static_cast<int32_t>(span.size() * channels),
                       .results = static_cast<int32_t>((next - first) * channels),
                       .flushes = flushes});
    if (flushes) waiting = 0;
  }
}

AcrossArgs AcrossTables::Build(const Taps& windows, int64_t channels, const Kernels& kernels) {
  CutStrips(windows, channels, kernels.lanes);
  const int64_t columns = std::ranges::max(strips_, {}, &Strip::columns).columns;
  const int64_t results = windows.count * channels;
  const int64_t vector_bytes = kernels.lanes * kernels.lane_bytes;
  const int64_t room = results * windows.widest;
  const bool indexed = kernels.indexed();
  int32_t* width = widths_.Reserve(results);
  int32_t* offsets = offsets_.Reserve(room);
  int32_t* positions = positions_.Reserve(indexed ? room : 0);

  const int32_t* bound = windows.bounds;
  int64_t channel = 0;
  for (const Strip& strip : strips_) {
    for (int64_t left = strip.results, members = 0; left > 0; left -= members) {
      members = left < kTeam ? 1 : kTeam;
      int32_t widest = 0;
      std::fill_n(offsets, members * windows.widest, 0);
      for (int64_t member = 0; member < members; ++member) {
        const int32_t taps = bound[1] - bound[0];
        const int64_t shift = channel + 1 - strip.first_column;
        for (int64_t tap = 0; tap < taps; ++tap) {
          const int32_t position = windows.positions[bound[0] + tap];
          offsets[tap * members + member] =
              static_cast<int32_t>((position * channels + shift) * vector_bytes);
          if (indexed) positions[tap * members + member] = position;
        }
        widest = std::max(widest, taps);
        if (++channel == channels) {
          channel = 0;
          ++bound;
        }
      }
      *width++ = widest;
      offsets += widest * members;
      if (indexed) positions += widest * members;
    }
  }
  const int64_t strip_bytes = (1 + columns + kSpareVectors) * vector_bytes;
  const int64_t most_waiting = std::min<int64_t>(results, kStripResults + 2 * kernels.lanes);
  return {.strips = strips_,
          .teams = {widths_.data(), offsets_.data(), positions_.data()},
          .results = results,
          .transposed = transposed_.Reserve(strip_bytes),
          .reduced = reduced_.Reserve((most_waiting + kSpareVectors) * vector_bytes)};
}

AlongArgs AlongTables::Build(AxisWindows& windows, int64_t widest, int64_t channels) {
  const Spans spans = windows.spans();
  const int64_t results = spans.count * channels;
  int32_t* starts = windows.starts.data();
  int32_t* ends = windows.ends.data();
  int32_t* offsets = starts;
  if (channels > 1) {
    starts = starts_.Reserve(results);
    ends = ends_.Reserve(results);
    offsets = offsets_.Reserve(results);
    for (int64_t i = 0, result = 0; i < spans.count; ++i) {
      for (int64_t channel = 0; channel < channels; ++channel, ++result) {
        starts[result] = spans.starts[i];
        ends[result] = spans.ends[i];
        offsets[result] = static_cast<int32_t>(spans.starts[i] * channels + channel);
      }
    }
  }
  // The last vector's spare lanes must read inside the row too.
  std::fill_n(offsets + results, kMaxVectorBytes / sizeof(int32_t), 0);
  return {.windows = {starts, ends, results},
          .offsets = offsets,
          .widest = widest,
          .channels = channels};
}

}  // namespace adaptpool::internal
