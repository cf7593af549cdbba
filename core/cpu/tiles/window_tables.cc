#include "core/cpu/tiles/window_tables.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/base/arithmetic.h"
#include "core/base/range.h"
#include "core/cpu/kernels/window_bounds.h"

namespace adaptpool::internal {
namespace {

// Columns that are transposed at a time, so that they stay in the L1 cache.
constexpr int64_t kStripColumns = 192;

// The results of a row, which are each channel of each window, as teams.
class RowTeams {
 public:
  RowTeams(const WindowLists& windows, int64_t channels)
      : windows_(windows),
        channels_(static_cast<uint32_t>(channels)),
        results_(windows.count * channels) {}

  int64_t results() const { return results_; }
  int64_t count() const { return CeilDiv(results_, kTeam); }
  int64_t members() const { return results_ == 1 ? 1 : kTeam; }

  // Calls `visit(member, positions, channel)` for each member that is not idle.
  template <class Visit>
  void ForEachMember(int64_t team, Visit visit) const {
    const auto first =
        static_cast<uint32_t>(std::max<int64_t>(std::min(team * kTeam, results_ - kTeam), 0));
    uint32_t window = channels_ == 1 ? first : first / channels_;
    uint32_t channel = first - window * channels_;
    for (int64_t member = 0; member < std::min(kTeam, results_); ++member) {
      visit(member,
            std::span(windows_.positions + windows_.bounds[window],
                      windows_.positions + windows_.bounds[window + 1]),
            channel);
      if (++channel < channels_) continue;
      channel = 0;
      ++window;
    }
  }

  Range Columns(int64_t team) const {
    Range columns = {INT64_MAX, 0};
    ForEachMember(
        team, [&](int64_t /*member*/, std::span<const int32_t> positions, int64_t channel) {
          columns.begin = std::min(columns.begin, positions.front() * int64_t{channels_} + channel);
          columns.end = std::max(columns.end, positions.back() * int64_t{channels_} + channel + 1);
        });
    return columns;
  }

 private:
  WindowLists windows_;
  uint32_t channels_;
  int64_t results_;
};

// Neighbouring strips overlap by up to a team's columns, so wide teams get wider strips.
int64_t MostStripColumns(int64_t team_columns) {
  return std::max(std::clamp(4 * team_columns, kStripColumns, 2 * kStripColumns), 2 * team_columns);
}

void CutStrips(const RowTeams& row, std::vector<Strip>& strips) {
  strips.clear();
  Range columns;
  for (int64_t team = 0; team < row.count(); ++team) {
    const Range own = row.Columns(team);
    columns = {std::min(columns.begin, own.begin), std::max(columns.end, own.end)};
    if (team == 0 || columns.size() > MostStripColumns(own.size())) {
      strips.emplace_back();
      columns = own;
    }
    strips.back() = {static_cast<int32_t>(columns.begin), static_cast<int32_t>(columns.size()),
                     strips.back().teams + 1};
  }
}

}  // namespace

void ListSizes(const Windows& windows, Range bins, double* sizes) {
  // Returns whether the entry changed.
  const auto list_one = [&](int64_t bin) {
    const auto size = static_cast<double>(windows.Size(bin));
    return std::exchange(sizes[bin - bins.begin], size) != size;
  };
  const int64_t span =
      SaturatingAdd(SaturatingMul(windows.advance(), bins.size()), windows.widest());
  if (windows.dilation() > 1 || !windows.AreEven(bins, span)) {
    for (int64_t bin = bins.begin; bin < bins.end; ++bin) list_one(bin);
    return;
  }
  ListEvenWidths(windows.Even(bins, windows[bins.begin].begin), static_cast<int32_t>(bins.size()),
                 sizes);
  if (!windows.overhangs()) return;
  // That narrows the windows at either end.
  while (!bins.empty() && list_one(bins.end - 1)) --bins.end;
  for (int64_t bin = bins.begin; bin < bins.end && list_one(bin);) ++bin;
}

void AxisWindows::List(const Windows& windows, Range bins, Range block) {
  const Range span = {windows[bins.begin].begin, windows[bins.end - 1].end};
  count = bins.size();
  origin = std::max(span.begin, block.begin);
  const auto size = static_cast<int32_t>(std::min(span.end, block.end) - origin);
  int32_t* const start = starts.Reserve(count);
  int32_t* const end = ends.Reserve(count);
  if (windows.AreEven(bins, span.size())) {
    ListEvenWindows(windows.Even(bins, origin), static_cast<int32_t>(count), start, end);
    for (int64_t i = 0; i < count && start[i] < 0; ++i) start[i] = 0;
    for (int64_t i = count - 1; i >= 0 && end[i] > size; --i) end[i] = size;
  } else {
    for (int64_t i = 0; i < count; ++i) {
      const Range window = count == 1 ? span : windows[bins.begin + i];
      start[i] = static_cast<int32_t>(std::max<int64_t>(window.begin - origin, 0));
      end[i] = static_cast<int32_t>(std::min<int64_t>(window.end - origin, size));
    }
  }
  dilation = std::min<int64_t>(windows.dilation(), size);
  for (int64_t i = 0; windows.dilation() > 1 && i < count; ++i) {
    const int64_t first = windows.FirstFrom(bins.begin + i, origin + start[i]) - origin;
    start[i] = static_cast<int32_t>(std::min<int64_t>(first, end[i]));
  }
}

void WindowListTables::Build(const AxisWindows (&axes)[kChannels], int first, int last) {
  static constexpr int32_t kUnit[] = {0, 1};
  Spans spans[kChannels];
  int64_t strides[kChannels] = {};
  int64_t steps[kChannels] = {1, 1, 1};
  int64_t size = 1;
  last_position_ = 0;
  count_ = widest_ = 1;
  // The axes in use go last, where the loops below are cheapest.
  for (int slot = 0; slot < kChannels; ++slot) {
    const int axis = slot + last - kChannels;
    spans[slot] = axis < first ? Spans{kUnit, kUnit + 1, 1} : axes[axis].spans();
    if (axis >= first) {
      strides[slot] = axes[axis].stride;
      steps[slot] = axes[axis].dilation;
      last_position_ += (axes[axis].extent() - 1) * strides[slot];
    }
    int64_t total = 0;
    int32_t widest = 0;
    for (int64_t i = 0; i < spans[slot].count; ++i) {
      int32_t width = spans[slot].ends[i] - spans[slot].starts[i];
      if (steps[slot] > 1) width = static_cast<int32_t>(CeilDiv(width, steps[slot]));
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
        for (int64_t z = planes.starts[i]; z < planes.ends[i]; z += steps[0]) {
          for (int64_t y = rows.starts[j]; y < rows.ends[j]; y += steps[1]) {
            const int64_t row = z * strides[0] + y * strides[1];
            for (int64_t x = columns.starts[k], end = columns.ends[k]; x < end; x += steps[2]) {
              *position++ = static_cast<int32_t>(row + x * strides[2]);
            }
          }
        }
        *++bound = static_cast<int32_t>(position - begin);
      }
    }
  }
}

TransposedArgs TransposedTables::Build(const WindowLists& windows, int64_t channels,
                                       const Kernels& kernels) {
  const RowTeams row(windows, channels);
  CutStrips(row, strips_);
  const int64_t vector_bytes = kernels.lanes * kernels.lane_bytes;
  const int64_t members = row.members();
  const int64_t room = row.count() * members * windows.widest;
  const bool indexed = kernels.indexed();
  int32_t* const widths = widths_.Reserve(row.count());
  int32_t* const offsets = offsets_.Reserve(room);
  int32_t* const positions = positions_.Reserve(indexed ? room : 0);
  std::fill_n(offsets, room, 0);
  std::fill_n(positions, indexed ? room : 0, 0);

  int64_t team = 0;
  int64_t listed = 0;
  for (const Strip& strip : strips_) {
    for (const int64_t end = team + strip.teams; team < end; ++team) {
      int64_t width = 0;
      row.ForEachMember(team, [&](int64_t member, std::span<const int32_t> terms, int64_t channel) {
        const int64_t shift = channel + 1 - strip.first_column;
        for (int64_t at = listed + member; const int32_t position : terms) {
          offsets[at] = static_cast<int32_t>((position * channels + shift) * vector_bytes);
          if (indexed) positions[at] = position;
          at += members;
        }
        width = std::max(width, std::ssize(terms));
      });
      widths[team] = static_cast<int32_t>(width);
      listed += width * members;
    }
  }
  const int64_t columns = std::ranges::max(strips_, {}, &Strip::columns).columns;
  scratch_bytes_ = (1 + columns + kSpareColumns) * vector_bytes;
  return {.strips = strips_,
          .teams = {widths, offsets, positions},
          .column_flips = kernels.ranked != nullptr ? ListRanks(channels, kernels.flip) : nullptr,
          .results = row.results()};
}

const int32_t* TransposedTables::ListRanks(int64_t channels, uint64_t flip) {
  int32_t columns = 0;
  for (const Strip& strip : strips_)
    columns = std::max(columns, strip.first_column + strip.columns);
  int32_t* const flips = column_flips_.Reserve(columns + kSpareColumns);
  for (int64_t column = 0, position = 0; column < columns; column += channels, ++position) {
    std::fill_n(flips + column, channels, static_cast<int32_t>(RankedFlip(flip, position)));
  }
  return flips;
}

ResultWindows ResultTables::Build(AxisWindows& windows, int64_t widest, int64_t channels) {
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
  return {
      {starts, ends, results}, offsets, widest, static_cast<int32_t>(windows.dilation), channels};
}

int64_t PermuteVectors(const ResultWindows& windows, int64_t lanes) {
  const auto [starts, ends, count] = windows.spans;
  int32_t span = ends[count - 1] - windows.FirstPosition(std::max<int64_t>(count - lanes, 0));
  for (int64_t i = 0; i + lanes < count; i += lanes) {
    span = std::max(span, ends[i + lanes - 1] - windows.FirstPosition(i));
  }
  return std::max(CeilDiv(span * windows.channels, lanes),
                  windows.most_terms() - kSparePermuteTerms);
}

}  // namespace adaptpool::internal
