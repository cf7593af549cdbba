#include "core/cpu/passes/selector.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "core/cpu/kernels/selection_kernels.h"
#include "core/cpu/passes/large_window.h"
#include "core/cpu/passes/moving_histogram.h"
#include "core/cpu/passes/moving_median.h"
#include "core/cpu/tiles/scratch.h"
#include "core/plan/selection.h"

namespace adaptpool::internal {
namespace {

// The gathered cells of a batch of windows, which stay in the L1 cache.
constexpr int64_t kGatheredCellBytes = 12 << 10;
// Up to this stride, in bytes of one channel, it is quicker to sort a window at every position and
// keep some than to gather.
constexpr int64_t kMostSkippedBytes = 8;

SelectionRules RulesOf(const PlanState& plan) {
  const DType dtype = plan.input.dtype;
  const auto bits = [&](double value) {
    uint64_t element = 0;
    std::ignore = StoreFromDouble(dtype, value, reinterpret_cast<std::byte*>(&element));
    return element;
  };
  return {.is_mode = plan.reduction == Reduction::kMode,
          .flip = IsUnsigned(dtype) ? uint64_t{1} << (8 * SizeOf(dtype) - 1) : 0,
          .infinity = bits(INFINITY),
          .nan = bits(NAN),
          .ignored = plan.filter.ignored,
          .min_count = plan.min_count,
          .empty_window = plan.empty_window_bits};
}

// The cells of a window along one axis, as offsets in elements.
struct AxisCells {
  int64_t operator[](int64_t i) const { return first + i * step; }

  int64_t first = 0;
  int64_t step = 0;
  int64_t count = 0;
};

template <typename T>
class SelectorOf final : public Selector {
 public:
  explicit SelectorOf(const PlanState& plan)
      : plan_(plan), item_(plan.layout().input), rules_(RulesOf(plan)) {}

  void Reduce(const TileRef& ref, const InputView& input, const Scheduler& scheduler,
              TileWriter& writer) override {
    ref_ = &ref;
    input_ = &input;
    ThreadScratch& scratch = ThreadScratch::Get();
    const int64_t results = ref.rows() * ref.row_results();
    results_ = scratch.results.Reserve(results * kBytes);
    std::byte* const in_place = writer.ContiguousValues();
    if (in_place != nullptr) results_.values = in_place;
    counts_ =
        plan_.counts ? reinterpret_cast<int64_t*>(scratch.counts.Reserve(results * 8)) : nullptr;
    if (ref.group.moving == Moving::kHistograms) {
      if constexpr (kBytes == 1) MoveWindows(MovingHistogram(rules_), scheduler);
    } else if (ref.group.moving == Moving::kPlaces) {
      MoveWindows(MovingMedian<T>(rules_), scheduler);
    } else if (MostCells(ref.group.windows) > kMostSortedCells) {
      SelectEach(scheduler);
    } else {
      SelectInLanes();
      if (counts_ != nullptr) std::copy_n(reinterpret_cast<T*>(results_.indices), results, counts_);
    }
    writer.Write({.rows = {0, ref.rows()},
                  .values = results_.values,
                  .counts = reinterpret_cast<std::byte*>(counts_),
                  .finished = true},
                 nullptr, 0);
  }

 private:
  static constexpr int64_t kBytes = sizeof(T);

  // Some windows of a row that are sorted where they lie: `bins` of them, `stride` positions apart,
  // in all of the tile's channels.
  struct Run {
    int64_t first_result;
    AxisCells cells;
    int64_t bins;
    int64_t stride;
  };

  AxisCells CellsOf(int axis, int64_t bin) const {
    const Windows& windows = ref_->group.windows[axis];
    const int64_t count = windows.Size(bin);
    if (count == 0) return {};
    return {windows.FirstFrom(bin, windows[bin].begin) * item_.stride[axis],
            (count > 1 ? windows.dilation() : 1) * item_.stride[axis], count};
  }

  const std::byte* Element(int64_t item, int64_t offset) const {
    return input_->At((item * item_.elements + offset) * kBytes);
  }
  const std::byte* MaskEntry(int64_t item, int64_t offset) const {
    if (!plan_.filter.has_mask()) return nullptr;
    return ref_->mask.data() + plan_.filter.MaskOffset(item, offset, item_.length[kChannels]);
  }
  int64_t MaskDistance(int64_t elements) const {
    return plan_.filter.spans_channels ? elements / item_.length[kChannels] : elements;
  }

  // Calls `visit(item, planes, rows)` for each row of results.
  template <class Visit>
  void ForEachRow(Visit visit) const {
    const Tile& tile = ref_->tile;
    for (int64_t item = tile.items.begin; item < tile.items.end; ++item) {
      for (int64_t z = tile.bins[0].begin; z < tile.bins[0].end; ++z) {
        const AxisCells planes = CellsOf(0, z);
        for (int64_t y = tile.bins[1].begin; y < tile.bins[1].end; ++y) {
          visit(item, planes, CellsOf(1, y));
        }
      }
    }
  }

  void Store(int64_t result, T value, int64_t count) const {
    std::memcpy(results_.values + result * kBytes, &value, kBytes);
    if (counts_ != nullptr) counts_[result] = count;
  }

  void SelectEach(const Scheduler& scheduler) {
    const Box& bins = ref_->tile.bins;
    large_.BeginTile(scheduler);
    int64_t result = 0;
    ForEachRow([&](int64_t item, AxisCells planes, AxisCells rows) {
      for (int64_t bin = bins[kLastPooled].begin; bin < bins[kLastPooled].end; ++bin) {
        const AxisCells columns = CellsOf(kLastPooled, bin);
        const int64_t mask_step = MaskDistance(columns.step);
        for (int64_t channel = bins[kChannels].begin; channel < bins[kChannels].end; ++channel) {
          large_.Begin(planes.count * rows.count * columns.count);
          for (int64_t z = 0; z < planes.count && columns.count > 0 && !large_.stopped(); ++z) {
            for (int64_t y = 0; y < rows.count && !large_.stopped(); ++y) {
              const int64_t offset = planes[z] + rows[y] + columns.first + channel;
              large_.Add(Element(item, offset), columns.count, columns.step,
                         MaskEntry(item, offset), mask_step);
            }
          }
          const T value = large_.Select();
          Store(result++, value, large_.kept());
        }
      }
    });
    large_.EndTile();
  }

  template <class Mover>
  void MoveWindows(Mover mover, const Scheduler& scheduler) {
    const Box& bins = ref_->tile.bins;
    // What the tile's windows span, and where each lies in that.
    Box box;
    std::array<std::vector<Range>, kChannels> within;
    for (int axis = 0; axis < kChannels; ++axis) {
      const Windows& windows = ref_->group.windows[axis];
      box[axis] = {windows[bins[axis].begin].begin, windows[bins[axis].end - 1].end};
      for (int64_t bin = bins[axis].begin; bin < bins[axis].end; ++bin) {
        const Range window = windows[bin];
        within[axis].push_back({window.begin - box[axis].begin, window.end - box[axis].begin});
      }
    }
    const int64_t channels = bins[kChannels].size();
    const Range items = ref_->tile.items;
    for (int64_t item = items.begin; item < items.end; ++item) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        LoadBox(item, box, bins[kChannels].begin + channel, mover);
        int64_t result = (item - items.begin) * Volume(bins, 0, kAxes) + channel;
        for (const Range planes : within[0]) {
          for (const Range rows : within[1]) {
            if (scheduler.Stopped()) return;
            mover.SelectRow(planes, rows, within[kLastPooled], [&](T value, int64_t count) {
              Store(std::exchange(result, result + channels), value, count);
            });
          }
        }
      }
    }
  }

  template <class Mover>
  void LoadBox(int64_t item, const Box& box, int64_t channel, Mover& mover) const {
    const int64_t step = item_.stride[kLastPooled];
    mover.Begin(box[0].size(), box[1].size(), box[kLastPooled].size());
    for (int64_t z = 0; z < box[0].size(); ++z) {
      for (int64_t y = 0; y < box[1].size(); ++y) {
        const int64_t offset =
            item_.Offset({box[0].begin + z, box[1].begin + y, box[kLastPooled].begin, channel});
        mover.Add(z, y, Element(item, offset), step, MaskEntry(item, offset), MaskDistance(step));
      }
    }
    mover.Finish();
  }

  bool IsPaired(const Run& run) const {
    return run.stride == 2 && run.cells.step == 1 && run.cells.count % 2 == 0;
  }
  // The windows that the kernel sorts for a run.
  int64_t LanesOf(const Run& run) const {
    if (IsPaired(run)) return run.bins;
    return ((run.bins - 1) * run.stride + 1) * ref_->tile.bins[kChannels].size();
  }

  // Divides a row of results into runs, and windows to gather. Offsets count from `origin`, so the
  // tables serve every tile whose windows are alike.
  void MakeTables(int64_t origin) {
    const Windows& windows = ref_->group.windows[kLastPooled];
    const Range bins = ref_->tile.bins[kLastPooled];
    const Range channels = ref_->tile.bins[kChannels];
    const TileKey key = TileKey::Of(*ref_);
    if (key_.SharesBins(key, kChannels, kAxes) && windows.AreAlike(key_.bins[kLastPooled], bins)) {
      return;
    }
    key_ = {};
    runs_.clear();
    gathered_.clear();
    columns_.resize(MostCells(ref_->group.windows, kLastPooled));
    for (Column& column : columns_) column.Clear();
    whole_columns_ = true;
    const Range steady = Intersect(windows.SteadyBins(), bins);
    for (int64_t bin = bins.begin; bin < bins.end;) {
      Run run = {(bin - bins.begin) * channels.size(), CellsOf(kLastPooled, bin), 1, 1};
      run.cells.first += channels.begin - origin;
      const bool is_wide = channels.size() >= kernels_.lanes;
      if (bin == steady.begin && steady.size() > 1) {
        const Run all = {run.first_result, run.cells, steady.size(), windows.advance()};
        const bool skips_few = !is_wide && all.stride <= kMostSkippedBytes / kBytes;
        if ((all.stride == 1 || IsPaired(all) || skips_few) && LanesOf(all) >= kernels_.lanes &&
            !plan_.filter.has_mask()) {
          run = all;
        }
      }
      bin += run.bins;
      if (LanesOf(run) >= kernels_.lanes && !plan_.filter.has_mask()) {
        runs_.push_back(run);
      } else {
        ListToGather(run);
      }
    }
    key_ = key;
  }

  void ListToGather(const Run& run) {
    const int64_t channels = ref_->tile.bins[kChannels].size();
    if (gathered_.empty() || gathered_.back().end != run.first_result) {
      gathered_.push_back({run.first_result, run.first_result});
    }
    gathered_.back().end += channels;
    whole_columns_ &= run.cells.count == std::ssize(columns_);
    for (int64_t x = 0; Column& column : columns_) {
      const bool exists = x < run.cells.count;
      for (int64_t channel = 0; channel < channels; ++channel) {
        column.offsets.push_back(exists ? run.cells[x] + channel : 0);
        column.exists.push_back(exists ? 1 : 0);
        column.entries.push_back(MaskDistance(column.offsets.back()));
      }
      ++x;
    }
  }

  // True only if each of the tile's windows has all the cells that `axis` can give it.
  bool IsSteady(int axis) const {
    const Range bins = ref_->tile.bins[axis];
    return Intersect(ref_->group.windows[axis].SteadyBins(), bins) == bins;
  }

  void SelectInLanes() {
    const Range bins = ref_->tile.bins[kLastPooled];
    const int64_t origin =
        ref_->group.windows[kLastPooled][bins.begin].begin * item_.stride[kLastPooled];
    MakeTables(origin);
    most_cells_ = MostCells(ref_->group.windows);
    pitch_ = RoundUp(kGatheredCellBytes / kBytes / most_cells_, kernels_.lanes);
    batch_ = ThreadScratch::Get().transposed.Reserve(most_cells_ * pitch_ * kBytes);
    filled_ = 0;
    const int64_t rows_of_results = ref_->rows();
    Partials sorted = sorted_ = ThreadScratch::Get().spare[1].Reserve(
        rows_of_results * std::ssize(columns_[0].offsets) * kBytes);
    all_kept_ = whole_columns_ && IsSteady(0) && IsSteady(1) && !plan_.filter.has_mask();
    const int64_t row_results = ref_->row_results();
    int64_t first_result = 0;
    ForEachRow([&](int64_t item, AxisCells planes, AxisCells rows) {
      row_count_ = 0;
      for (int64_t z = 0; z < planes.count; ++z) {
        for (int64_t y = 0; y < rows.count; ++y, ++row_count_) {
          rows_[row_count_] = Element(item, planes[z] + rows[y] + origin);
          mask_rows_[row_count_] = MaskEntry(item, planes[z] + rows[y] + origin);
        }
      }
      for (const Run& run : runs_) SortInPlace(run, first_result + run.first_result);
      GatherRow();
      first_result += row_results;
    });
    SortBatch();
    const auto place = [&](int64_t first, int64_t count) {
      const Partials to = results_ + first * kBytes;
      std::memcpy(to.values, sorted.values, count * kBytes);
      if (counts_ != nullptr) std::memcpy(to.indices, sorted.indices, count * kBytes);
      sorted = sorted + count * kBytes;
    };
    if (runs_.empty()) return place(0, rows_of_results * row_results);
    for (int64_t row = 0; row < rows_of_results; ++row) {
      for (const Range some : gathered_) place(row * row_results + some.begin, some.size());
    }
  }

  // Sorts windows of the first `cells` of `cells_`. `out.indices` takes the counts.
  void Sort(int64_t cells, SortedWindows windows, Partials out) const {
    windows.cells = std::span(cells_).first(cells);
    windows.values = out.values;
    if (counts_ != nullptr) windows.counts = out.indices;
    kernels_.select(rules_, windows);
  }

  void SortInPlace(const Run& run, int64_t first_result) {
    int64_t cells = 0;
    for (const std::byte* row : std::span(rows_).first(row_count_)) {
      for (int64_t x = 0; x < run.cells.count; ++x) cells_[cells++] = row + run.cells[x] * kBytes;
    }
    const Partials results = results_ + first_result * kBytes;
    if (run.stride == 1 || IsPaired(run)) {
      return Sort(cells, {.paired = IsPaired(run), .count = LanesOf(run)}, results);
    }
    const Partials all = ThreadScratch::Get().spare[0].Reserve(LanesOf(run) * kBytes);
    Sort(cells, {.count = LanesOf(run)}, all);
    const auto keep = [run, channels = item_.length[kChannels]](std::byte* from, std::byte* to) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        for (int64_t bin = 0; bin < run.bins; ++bin) {
          std::memcpy(to + (bin * channels + channel) * kBytes,
                      from + (bin * run.stride * channels + channel) * kBytes, kBytes);
        }
      }
    };
    keep(all.values, results.values);
    if (counts_ != nullptr) keep(all.indices, results.indices);
  }

  // Adds the row's windows that are in no run to the batch.
  void GatherRow() {
    const bool all_kept = all_kept_;  // No store can change a local.
    const int64_t total = std::ssize(columns_[0].offsets);
    for (int64_t listed = 0; listed < total;) {
      const int64_t count = std::min(total - listed, pitch_ - filled_);
      T* cells = reinterpret_cast<T*>(batch_.values) + filled_;
      uint8_t* kept = reinterpret_cast<uint8_t*>(batch_.indices) + filled_;
      for (int64_t y = 0; y < row_count_; ++y) {
        const std::byte* const row = rows_[y];
        const std::byte* const mask = mask_rows_[y];
        for (const Column& column : columns_) {
          const int64_t* const offsets = column.offsets.data() + listed;
          const uint8_t* const exists = column.exists.data() + listed;
          const int64_t* const entries = column.entries.data() + listed;
#pragma GCC unroll 2
          for (int64_t i = 0; i < count; ++i) {
            std::memcpy(cells + i, row + offsets[i] * kBytes, kBytes);
            if (all_kept) continue;
            kept[i] = exists[i] * (mask != nullptr ? static_cast<uint8_t>(mask[entries[i]]) : 1);
          }
          cells += pitch_;
          kept += pitch_;
        }
      }
      const int64_t missing = most_cells_ - row_count_ * std::ssize(columns_);
      for (int64_t i = 0; i < missing; ++i) std::fill_n(kept + i * pitch_, count, 0);
      listed += count;
      filled_ += count;
      if (filled_ == pitch_) SortBatch();
    }
  }

  void SortBatch() {
    if (filled_ == 0) return;
    for (int64_t i = 0; i < most_cells_; ++i) cells_[i] = batch_.values + i * pitch_ * kBytes;
    const auto* const kept = all_kept_ ? nullptr : reinterpret_cast<uint8_t*>(batch_.indices);
    Sort(most_cells_,
         {.kept = kept, .kept_pitch = pitch_, .count = RoundUp(filled_, kernels_.lanes)}, sorted_);
    sorted_ = sorted_ + std::exchange(filled_, 0) * kBytes;
  }

  // One cell of each gathered window in a row: its offset, whether the window is that wide, and the
  // offset of its entry in the mask.
  struct Column {
    void Clear() {
      offsets.clear();
      exists.clear();
      entries.clear();
    }

    std::vector<int64_t> offsets;
    std::vector<uint8_t> exists;
    std::vector<int64_t> entries;
  };

  const PlanState& plan_;
  const Shape& item_;
  const SelectionRules rules_;
  const SelectionKernels kernels_ = SelectionKernelsOf(kBytes);
  LargeWindow<T> large_{rules_, kernels_};

  // The tile. Small windows count their cells in `results_.indices`.
  const TileRef* ref_ = nullptr;
  const InputView* input_ = nullptr;
  Partials results_;
  int64_t* counts_ = nullptr;

  // The tables.
  TileKey key_;
  std::vector<Run> runs_;
  std::vector<Range> gathered_;  // Results of a row.
  std::vector<Column> columns_;
  bool whole_columns_ = true;

  // The input's rows that one row of results reads.
  int64_t row_count_ = 0;
  std::array<const std::byte*, kMostSortedCells> rows_ = {};
  std::array<const std::byte*, kMostSortedCells> mask_rows_ = {};
  std::array<const std::byte*, kMostSortedCells> cells_ = {};

  // The batch has room for `pitch_` windows, cell by cell. Its `indices` say which cells are kept.
  Partials batch_;
  int64_t most_cells_ = 0;
  int64_t pitch_ = 0;
  int64_t filled_ = 0;
  bool all_kept_ = false;
  Partials sorted_;  // Where its results go, after those of the tile's earlier batches.
};

}  // namespace

const char* Selector::Describe(const CpuGroup& group) {
  if (group.moving == Moving::kHistograms) return "moving histograms";
  if (group.moving == Moving::kPlaces) return "sorted once, and moved";
  return MostCells(group.windows) > kMostSortedCells ? "selected one by one" : "sorted in lanes";
}

std::unique_ptr<Selector> Selector::For(const PlanState& plan) {
  const int64_t bytes = plan.layout().element_bytes;
  if (bytes == 1) return std::make_unique<SelectorOf<int8_t>>(plan);
  if (bytes == 2) return std::make_unique<SelectorOf<int16_t>>(plan);
  if (bytes == 4) return std::make_unique<SelectorOf<int32_t>>(plan);
  return std::make_unique<SelectorOf<int64_t>>(plan);
}

}  // namespace adaptpool::internal
