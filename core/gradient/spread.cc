// Windows are products of one range on each axis, so the axes are spread one after another. Each
// position gathers from the windows that hold it, which needs no atomics and fixes the order.

#include "core/gradient/spread.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "adaptpool/status_macros.h"
#include "core/gradient/chunks.h"
#include "core/gradient/coverage.h"
#include "core/gradient/float_types.h"

namespace adaptpool::internal {
namespace {

// Takes [outer, windows, inner] to [outer, positions, inner], for each item.
template <typename Wide>
struct Stage {
  // A *unit* is one segment at one index of `outer`.
  template <class To>
  void SpreadUnits(const Wide* from, typename To::Stored* to, Range units) const {
    const std::span<const Coverage::Segment> all = coverage.segments;
    for (int64_t index = units.begin / std::ssize(all); !units.empty(); ++index) {
      const int64_t first = units.begin - index * std::ssize(all);
      const auto segments = all.subspan(first, std::min(units.size(), std::ssize(all) - first));
      for (const Coverage::Segment& segment : segments) {
        const Wide* const own = from + index * windows * inner;
        auto* const place = to + (index * positions + segment.positions.begin) * inner;
        inner == 1 ? SpreadCell<To>(segment, own, place) : SpreadRow<To>(segment, own, place);
      }
      units.begin += std::ssize(segments);
    }
  }

  template <class To>
  void SpreadCell(const Coverage::Segment& segment, const Wide* from,
                  typename To::Stored* to) const {
    Wide sum = 0;
    for (int64_t i = 0, window = segment.first; i < segment.count; ++i, window += coverage.step)
      sum += from[window] * weights[window];
    const auto value = To::Store(sum);
    to[0] = value;
    if (segment.positions.size() > 1) std::fill_n(to, segment.positions.size(), value);
  }

  template <class To>
  void SpreadRow(const Coverage::Segment& segment, const Wide* from,
                 typename To::Stored* __restrict to) const {
    const int64_t count = inner;
    const int64_t next = coverage.step * count;
    const Wide* const row = from + segment.first * count;
    const Wide* const weight = weights.data() + segment.first;
    if (segment.count == 1) {
      for (int64_t i = 0; i < count; ++i) to[i] = To::Store(row[i] * weight[0]);
    } else if (segment.count == 2) {
      for (int64_t i = 0; i < count; ++i)
        to[i] = To::Store(row[i] * weight[0] + row[i + next] * weight[coverage.step]);
    } else {
      constexpr int64_t kPiece = 64;
      for (int64_t done = 0; done < count; done += kPiece) {
        const int64_t size = std::min(kPiece, count - done);
        Wide sums[kPiece] = {};
        for (int64_t k = 0; k < segment.count; ++k) {
          for (int64_t i = 0; i < size; ++i)
            sums[i] += row[k * next + done + i] * weight[k * coverage.step];
        }
        for (int64_t i = 0; i < size; ++i) to[done + i] = To::Store(sums[i]);
      }
    }
    // Doubling suits short rows. Past what the L1 cache holds, the same ones are copied again.
    for (int64_t done = count, piece = count, all = segment.positions.size() * count; done < all;
         done += piece) {
      if (done <= 2048) piece = done;
      std::copy_n(to, std::min(piece, all - done), to + done);
    }
  }

  // The transpose of spreading, with no weights, for one item.
  std::vector<Wide> Collect(const std::vector<Wide>& from) const {
    std::vector<Wide> sums(outer * windows * inner);
    for (int64_t index = 0; index < outer; ++index) {
      for (const auto& [own, first, count] : coverage.segments) {
        for (int64_t position = own.begin; position < own.end; ++position) {
          const Wide* const row = &from[(index * positions + position) * inner];
          for (int64_t k = 0; k < count; ++k) {
            Wide* const to = &sums[(index * windows + first + k * coverage.step) * inner];
            for (int64_t i = 0; i < inner; ++i) to[i] += row[i];
          }
        }
      }
    }
    return sums;
  }

  Coverage coverage;
  std::vector<Wide> weights;  // Of each window.
  int64_t outer;
  int64_t windows;
  int64_t positions;
  int64_t inner;
};

template <class Type>
class GroupSpreader {
 public:
  using Stored = typename Type::Stored;
  using Wide = typename Type::Wide;

  GroupSpreader(const PlanState& plan, const ItemGroup& group, const std::byte* outputs,
                std::byte* inputs)
      : plan_(plan),
        group_(group),
        outputs_(reinterpret_cast<const Stored*>(outputs)),
        inputs_(reinterpret_cast<Stored*>(inputs)) {
    // Axes that shrink go first, so that no stage is larger than both ends. Otherwise the last
    // does, since its short rows are the slowest and there are then the fewest.
    PerAxis<int64_t> lengths = layout_.output.length;
    for (const bool shrinks : {true, false}) {
      for (int axis = kLastPooled; axis >= layout_.first_axis; --axis) {
        if ((layout_.input.length[axis] < layout_.output.length[axis]) == shrinks)
          AddStage(axis, lengths);
      }
    }
  }

  absl::Status Run(const RunOptions& options) const {
    const int64_t elements = layout_.input.elements + layout_.output.elements;
    // Threads share the stages of an item only if there are too few items to go round.
    if (options.executor == nullptr || group_.items.size() >= 4 * options.executor->concurrency() ||
        elements < 4 * kChunkElements) {
      return ForEachChunk(group_.items, elements, options, [&](Range items) {
        return SpreadItems(items, {.cancellation = options.cancellation});
      });
    }
    for (int64_t item = group_.items.begin; item < group_.items.end; ++item) {
      ADAPTPOOL_RETURN_IF_ERROR(SpreadItems({item, item + 1}, options));
    }
    return absl::OkStatus();
  }

 private:
  void AddStage(int axis, PerAxis<int64_t>& lengths) {
    const Windows& windows = group_.windows[axis];
    const Shape from = Shape::Of(lengths);
    std::vector<Wide> weights(windows.bins(), 1);
    for (int64_t bin = 0; divides_ && !masked_ && bin < windows.bins(); ++bin) {
      weights[bin] = static_cast<Wide>(1 / windows.Divisor(bin));
    }
    stages_.push_back({.coverage = Coverage(windows, group_.bins[axis], layout_.input.length[axis]),
                       .weights = std::move(weights),
                       .outer = from.elements / (lengths[axis] * from.stride[axis]),
                       .windows = lengths[axis],
                       .positions = layout_.input.length[axis],
                       .inner = from.stride[axis]});
    lengths[axis] = layout_.input.length[axis];
  }

  absl::Status SpreadItems(Range items, const RunOptions& options) const {
    const Stored* const outputs = outputs_ + items.begin * layout_.output.elements;
    Stored* const inputs = inputs_ + items.begin * layout_.input.elements;
    const Wide* from = nullptr;
    Buffer held;
    if constexpr (std::is_same_v<Stored, Wide>) from = outputs;
    if (from == nullptr || (masked_ && divides_)) {
      const int64_t count = items.size() * layout_.output.elements;
      ADAPTPOOL_ASSIGN_OR_RETURN(held, Buffer::Allocate(count * sizeof(Wide)));
      auto* const wide = reinterpret_cast<Wide*>(held.data());
      std::transform(outputs, outputs + count, wide,
                     [](Stored element) { return Type::Load(element); });
      for (int64_t i = 0; masked_ && divides_ && i < items.size(); ++i) {
        DivideByCounts(items.begin + i, wide + i * layout_.output.elements);
      }
      from = wide;
    }
    for (const Stage<Wide>& stage : stages_) {
      const bool last = &stage == &stages_.back();
      const int64_t count = items.size() * stage.outer * stage.positions * stage.inner;
      ADAPTPOOL_ASSIGN_OR_RETURN(Buffer next, Buffer::Allocate(last ? 0 : count * sizeof(Wide)));
      auto* const to = reinterpret_cast<Wide*>(next.data());
      const int64_t units = items.size() * stage.outer * std::ssize(stage.coverage.segments);
      ADAPTPOOL_RETURN_IF_ERROR(ForEachChunk({0, units}, count / units, options, [&](Range chunk) {
        last ? stage.template SpreadUnits<Type>(from, inputs, chunk)
             : stage.template SpreadUnits<Plain<Wide>>(from, to, chunk);
        return absl::OkStatus();
      }));
      held = std::move(next);
      from = to;
    }
    for (int64_t i = 0; masked_ && i < items.size(); ++i) {
      Stored* const own = inputs + i * layout_.input.elements;
      ForEachLeftOut(items.begin + i,
                     [&](int64_t first, int64_t count) { std::fill_n(own + first, count, 0); });
    }
    return absl::OkStatus();
  }

  // Calls `visit(first, count)` for runs of an item's elements.
  template <class Visit>
  void ForEachLeftOut(int64_t item, Visit visit) const {
    const int64_t channels = layout_.input.length[kChannels];
    const int64_t run = plan_.filter.spans_channels ? channels : 1;
    const std::byte* entry = plan_.filter.MaskAt(item, 0, channels);
    for (int64_t first = 0; first < layout_.input.elements; first += run) {
      if (*entry++ == std::byte{0}) visit(first, run);
    }
  }

  void DivideByCounts(int64_t item, Wide* outputs) const {
    std::vector<Wide> counts(layout_.input.elements, 1);
    ForEachLeftOut(item,
                   [&](int64_t first, int64_t count) { std::fill_n(&counts[first], count, 0); });
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage)
      counts = stage->Collect(counts);
    const bool padded = std::ranges::any_of(group_.windows, &Windows::counts_padding);
    PerAxis<int64_t> bin = {};
    for (const Wide count : counts) {
      const double padding = padded ? group_.CountedPadding(bin) : 0;
      *outputs = count > 0 ? *outputs / static_cast<Wide>(count + padding) : 0;
      ++outputs;
      if (padded) NextPoint(group_.bins, bin);
    }
  }

  const PlanState& plan_;
  const ItemGroup& group_;
  const Layout& layout_ = plan_.layout();
  bool divides_ = plan_.reduction == Reduction::kAvg;
  bool masked_ = !plan_.filter.mask.empty();
  const Stored* outputs_;
  Stored* inputs_;
  std::vector<Stage<Wide>> stages_;
};

}  // namespace

absl::Status Spread(const PlanState& plan, const std::byte* outputs, std::byte* inputs,
                    const RunOptions& options) {
  const int64_t groups = plan.groups.size();
  // Threads take whole groups if there are many.
  const RunOptions alone = {.cancellation = options.cancellation};
  const bool many = options.executor != nullptr && groups >= 4 * options.executor->concurrency();
  return ForEachChunk({0, groups}, plan.work / groups, many ? options : alone, [&](Range chunk) {
    absl::Status status;
    for (int64_t index = chunk.begin; status.ok() && index < chunk.end; ++index) {
      const ItemGroup group = plan.groups[index];
      status = WithFloatType(plan.input.dtype, [&]<class Type>(Type) {
        return GroupSpreader<Type>(plan, group, outputs, inputs).Run(many ? alone : options);
      });
    }
    return status;
  });
}

}  // namespace adaptpool::internal
