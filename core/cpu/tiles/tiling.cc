#include "core/cpu/tiles/tiling.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/cpu/kernels/selection_kernels.h"
#include "core/plan/selection.h"
#include "core/plan/working_memory.h"

namespace adaptpool::internal {
namespace {

// Some tens of microseconds of work, which hides the cost of setting a tile up. Its input stays in
// the L2 cache for the tiles of other specs. A job that would have few tiles gets smaller ones.
constexpr int64_t kTileElements = 1 << 17;
constexpr int64_t kSmallTileElements = 1 << 16;
constexpr int64_t kFewTiles = 32;
// Wide windows with no first pass take less time for each element, and need no scratch, so their
// tiles are no smaller than kTileElements and up to this.
constexpr int64_t kWideTileElements = 1 << 19;
// The row of a tile that has many, unless they are reduced as wide windows with no first pass.
constexpr int64_t kRowElements = 2 * kTileChannels;
// The longest row of a tile that has few.
constexpr int64_t kLongRowElements = 1 << 15;
// Bounds the lists of terms where windows are large and overlap.
constexpr int64_t kTileTerms = 1 << 18;

// The bytes of a tile of sliding windows with all that they span: the first two by the size of its
// item, and up to the third where it would otherwise share much with its neighbours.
constexpr int64_t kSmallSlidBytes = 96 << 10;
constexpr int64_t kSlidBytes = 512 << 10;
constexpr int64_t kMostSlidBytes = 2 << 20;

// The results of a tile whose windows are sorted in lanes: from 5 microseconds of work to 2000.
constexpr int64_t kSortedBytes = 64 << 10;

// A tile of moving medians spans so many windows' cells, or the least. More would sort fewer cells
// twice, but spread a window's places further apart.
constexpr int64_t kMovedWindows = 16;
constexpr int64_t kLeastMovedCells = 8 << 10;

struct TileSize {
  int64_t items = 1;
  PerAxis<int64_t> bins = {};
};

// The size of equal parts of `total` that are no larger than `most`.
int64_t EvenPart(int64_t total, int64_t most) {
  return most >= total ? total : CeilDiv(total, CeilDiv(total, std::max<int64_t>(most, 1)));
}

class Tiler {
 public:
  Tiler(const CpuGroup& group, const Layout& layout, int64_t lanes, Range items,
        absl::FunctionRef<bool(const Tile&)> visit)
      : group_(group), layout_(layout), lanes_(lanes), items_(items), visit_(visit) {}

  // Splits `bins`, from `axis` on, into boxes whose windows lie in the same blocks.
  bool TileByBlocks(Box bins, Box blocks, int axis) const {
    if (axis == kAxes) return TileAlike(bins, blocks);
    const Range all = bins[axis];
    for (int64_t first = all.begin; first < all.end; first = bins[axis].end) {
      blocks[axis] = BlocksOf(axis, first);
      const auto differs = [&](int64_t bin) { return BlocksOf(axis, bin) != blocks[axis]; };
      bins[axis] = {first, differs(all.end - 1) ? FirstWhere({first, all.end}, differs) : all.end};
      if (!TileByBlocks(bins, blocks, axis + 1)) return false;
    }
    return true;
  }

 private:
  Range BlocksOf(int axis, int64_t bin) const {
    const int64_t thickness = layout_.blocks.thickness(axis);
    if (thickness == layout_.input.length[axis] || group_.passes == Passes::kSelecting)
      return {0, 1};
    const Range window = group_.windows[axis][bin];
    return {window.begin / thickness, CeilDiv(window.end, thickness)};
  }

  // The widest that a window of `axis` can be within one block.
  int64_t Widest(int axis) const {
    return std::min(group_.windows[axis].widest(), layout_.blocks.thickness(axis));
  }

  // Shortens a tile's outermost axis of several bins, if that lets it use ranked kernels and
  // leaves it large. More items make up for it.
  void FitRanks(TileSize& size) const {
    int outermost = 0;
    while (outermost < kLastPooled && size.bins[outermost] == 1) ++outermost;
    int64_t room = kRanks - 1;
    int64_t step = 0;
    for (int axis = 0; axis < kChannels; ++axis) {
      const int64_t stride = layout_.input.stride[axis] / layout_.input.length[kChannels];
      const int64_t advance =
          std::min(group_.windows[axis].advance(), layout_.blocks.thickness(axis));
      const int64_t further = axis > outermost ? (size.bins[axis] - 1) * advance : 0;
      room -= SaturatingMul(Widest(axis) - 1 + further, stride);
      if (room < kRanks / 2) return;
      if (axis == outermost) step = advance * stride;
    }
    const int64_t bins = EvenPart(size.bins[outermost], room / step + 1);
    const int64_t parts = CeilDiv(size.bins[outermost], bins);
    const bool is_leading = outermost < group_.first_trailing;
    if (is_leading && bins * items_.size() < lanes_) return;
    size.bins[outermost] = bins;
    if (is_leading) size.items *= parts;
  }

  // The bins decide the order of additions, so they must not depend on the items.
  TileSize ChooseSlidSize(const Box& bins) const {
    TileSize size;
    size.bins[kChannels] = EvenPart(bins[kChannels].size(), kMostSlidChannels);
    const auto bytes = [&] {
      int64_t total = size.bins[kChannels] * layout_.element_bytes;
      for (int axis = 0; axis < kChannels; ++axis) {
        const int64_t step = SaturatingMul(size.bins[axis] - 1, group_.windows[axis].advance());
        total = SaturatingMul(
            total, std::min(SaturatingAdd(step, Widest(axis)), layout_.blocks.thickness(axis)));
      }
      return total;
    };
    for (int64_t spans = 8; spans == 8 || (spans > 0 && bytes() > kMostSlidBytes); spans /= 2) {
      for (int axis = 0; axis < kChannels; ++axis) {
        size.bins[axis] = std::min(bins[axis].size(),
                                   CeilDiv(spans * Widest(axis), group_.windows[axis].advance()));
      }
    }
    const int64_t wanted = std::clamp(layout_.input.elements * layout_.element_bytes / kFewTiles,
                                      kSmallSlidBytes, kSlidBytes);
    for (int axis = kLastPooled; axis >= 0; --axis) {
      size.bins[axis] =
          EvenPart(bins[axis].size(), size.bins[axis] * std::max<int64_t>(wanted / bytes(), 1));
    }
    size.items = std::max<int64_t>(kSmallSlidBytes / 3 / bytes(), 1);
    return size;
  }

  // Grows the axes in turn, while the cells that the windows span fit.
  TileSize ChooseMovedSize(const Box& bins) const {
    const auto span = [&](int axis, int64_t count) {
      const Windows& windows = group_.windows[axis];
      return std::min(windows.length(),
                      SaturatingAdd(windows.widest(), SaturatingMul(count - 1, windows.advance())));
    };
    int64_t cells = span(0, 1) * span(1, 1) * span(2, 1);
    const bool counts = group_.moving == Moving::kHistograms;
    const int64_t room =
        counts ? kMostPlacedCells
               : std::clamp(kMovedWindows * cells, kLeastMovedCells, kMostPlacedCells);
    TileSize size = {.bins = {1, 1, 1, EvenPart(bins[kChannels].size(), kMovedChannels)}};
    for (bool grew = true; std::exchange(grew, false);) {
      for (int axis = kLastPooled; axis >= 0; --axis) {
        const int64_t more =
            std::min(size.bins[axis] + CeilDiv(size.bins[axis], 8), bins[axis].size());
        const int64_t grown = SaturatingMul(cells / span(axis, size.bins[axis]), span(axis, more));
        if (more == size.bins[axis] || grown > room) continue;
        if (counts && axis == kLastPooled && span(axis, more) > kMostHistograms) continue;
        size.bins[axis] = more;
        cells = grown;
        grew = true;
      }
    }
    for (int axis = 0; axis < kChannels; ++axis) {
      size.bins[axis] = EvenPart(bins[axis].size(), size.bins[axis]);
    }
    size.items = room / cells;
    return size;
  }

  TileSize ChooseSelectedSize(const Box& bins) const {
    const int64_t cells = MostCells(group_.windows);
    int64_t room =
        cells <= kMostSortedCells ? kSortedBytes / layout_.element_bytes : kTileElements / cells;
    // The tables list each cell of a row.
    int64_t row = std::min(room, kLongRowElements / MostCells(group_.windows, kLastPooled));
    TileSize size;
    for (int axis = kChannels; axis >= 0; --axis) {
      size.bins[axis] = EvenPart(bins[axis].size(), axis >= kLastPooled ? row : room);
      row = size.bins[axis] < bins[axis].size() ? 1 : row / size.bins[axis];
      room /= size.bins[axis];
    }
    size.items = std::max<int64_t>(room, 1);
    return size;
  }

  TileSize ChooseSize(const Box& bins) const {
    if (group_.moving != Moving::kNone) return ChooseMovedSize(bins);
    if (group_.passes == Passes::kSelecting) return ChooseSelectedSize(bins);
    if (group_.passes == Passes::kSliding) return ChooseSlidSize(bins);
    const int trailing = group_.first_trailing;
    int64_t terms = 1;
    for (int axis = 0; axis < trailing; ++axis) terms *= Widest(axis);

    const bool only_wide =
        group_.passes == Passes::kWideWindows && terms == 1 && Volume(bins, 0, trailing) == 1;
    const int64_t share = group_.items.size() * layout_.input.elements / kFewTiles;
    const int64_t elements = only_wide && !group_.shares_input
                                 ? std::clamp(share, kTileElements, kWideTileElements)
                                 : std::clamp(share, kSmallTileElements, kTileElements);
    TileSize size;
    for (int axis = trailing; axis < kAxes; ++axis) size.bins[axis] = bins[axis].size();
    const int64_t channels = size.bins[kChannels] = EvenPart(size.bins[kChannels], kTileChannels);
    int64_t row_work = channels * terms;
    if (trailing == kLastPooled) {
      const int64_t all_rows = items_.size() * Volume(bins, 0, trailing);
      int64_t row_limit =
          only_wide ? elements / std::min(all_rows, kStreams)
                    : std::clamp(elements / terms / all_rows, kRowElements, kLongRowElements);
      // A row that is a little longer is better left whole, since its parts have different tables.
      if (!only_wide && layout_.input.stride[trailing - 1] <= 2 * row_limit) row_limit *= 3;
      // Overlapping windows cost more than the span that they cover.
      const int64_t advance = std::max(group_.windows[trailing].advance(), Widest(trailing) / 8);
      // The first pass would also reduce the gaps between windows, which a stride can make most of
      // a row.
      const bool sparse = terms > 1 && advance > 8 * Widest(trailing) + 64;
      size.bins[trailing] =
          sparse ? 1 : EvenPart(size.bins[trailing], row_limit / channels / advance);
      // A lone row's windows are the streams.
      if (only_wide && size.bins[trailing] > 1) {
        size.bins[trailing] =
            std::min(RoundUp(size.bins[trailing], kStreams), bins[trailing].size());
      }
      const int64_t span = (size.bins[trailing] - 1) * advance + Widest(trailing);
      // Where the axis grows, the first pass has fewer cells than the second.
      const int64_t read = advance == 1 ? std::min(span, layout_.input.length[trailing]) : span;
      row_work = std::max(row_work * read, channels * span);
    } else if (trailing < kLastPooled) {
      row_work = std::max(terms * layout_.input.stride[trailing] * layout_.input.length[trailing],
                          Volume(bins, trailing));
    }

    int64_t rows = std::max<int64_t>(elements / row_work, 1);
    if (group_.passes == Passes::kNarrowWindows) rows = RoundUp(rows, lanes_);
    if (group_.passes == Passes::kWideWindows && rows > 1) rows = RoundUp(rows, kStreams);
    rows = std::clamp<int64_t>(kTileTerms / terms, 1, rows);
    for (int axis = trailing - 1; axis >= 0; --axis) {
      size.bins[axis] = std::min(bins[axis].size(), rows);
      rows = CeilDiv(rows, size.bins[axis]);
    }
    // Whole vectors of items, or as much of one as fits, leave the fewest rows over.
    size.items = group_.passes == Passes::kNarrowWindows
                     ? RoundUp(rows, std::min<int64_t>(std::bit_floor<uint64_t>(rows), lanes_))
                     : rows;
    if (group_.ranks) FitRanks(size);
    return size;
  }

  bool TileAlike(const Box& bins, const Box& blocks) const {
    const TileSize size = ChooseSize(bins);
    Box grid;
    for (int axis = 0; axis < kAxes; ++axis) {
      const int64_t count = bins[axis].size();
      grid[axis] = {0, count == size.bins[axis] ? 1 : CeilDiv(count, size.bins[axis])};
    }
    // Tiles that differ only in their items follow each other, since they share their tables.
    bool more = true;
    // The edges of a row's area windows are slow to list, so those tiles go down before across.
    const bool goes_down = group_.windows[kLastPooled].has_shares();
    if (goes_down) std::swap(grid[0], grid[kLastPooled]);
    ForEachPoint(grid, [&](PerAxis<int64_t> point) {
      if (goes_down) std::swap(point[0], point[kLastPooled]);
      Tile tile{.blocks = blocks};
      for (int axis = 0; axis < kAxes; ++axis) {
        const int64_t first = bins[axis].begin + point[axis] * size.bins[axis];
        tile.bins[axis] = Intersect({first, first + size.bins[axis]}, bins[axis]);
      }
      for (int64_t item = items_.begin; more && item < items_.end; item += size.items) {
        tile.items = Intersect({item, item + size.items}, items_);
        more = visit_(tile);
      }
      return more;
    });
    return more;
  }

  const CpuGroup& group_;
  const Layout& layout_;
  int64_t lanes_;
  Range items_;
  absl::FunctionRef<bool(const Tile&)> visit_;
};

}  // namespace

void ForEachTile(const CpuGroup& group, const Layout& layout, int64_t lanes, Range items,
                 const Box& bins, absl::FunctionRef<bool(const Tile&)> visit) {
  if (items.empty() || std::ranges::any_of(bins, &Range::empty)) return;
  // An item of several blocks is tiled by itself, so that a stream can tile it as it arrives.
  const int64_t step = layout.blocks.splits() ? 1 : items.size();
  for (int64_t item = items.begin; item < items.end; item += step) {
    if (!Tiler(group, layout, lanes, {item, item + step}, visit).TileByBlocks(bins, {}, 0)) return;
  }
}

}  // namespace adaptpool::internal
