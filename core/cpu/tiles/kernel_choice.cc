#include "core/cpu/tiles/kernel_choice.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "core/base/arithmetic.h"
#include "core/cpu/tiles/prefetch_schedule.h"

namespace adaptpool::internal {
namespace {

// Lanes of scratch that one batch of rows fills, so that it stays in the L1 cache.
constexpr int64_t kBatchLanes = 2048;

// Rows that share the setting up of each vector of `permute`.
constexpr int64_t kLeastPermuteRows = 4;

// The most input that memory delivers during the second pass over a batch.
constexpr int64_t kSecondPassBytes = 128 << 10;

class Chooser {
 public:
  Chooser(const TileRef& ref, const Kernels& kernels, TileTables& tables)
      : ref_(ref), kernels_(kernels), tables_(tables), layout_(ref.plan.layout()) {}

  KernelChoice Choose() const {
    KernelChoice choice = ChooseKernel();
    choice.batch_rows = BatchRows(choice);
    choice.lead = Lead(choice);
    return choice;
  }

 private:
  KernelChoice ChooseKernel() const {
    if (ref_.group.passes == Passes::kRowsOnce) return {.kernel = SecondKernel::kNone};
    if (ref_.group.passes == Passes::kRowsTwice) return {.kernel = SecondKernel::kRows};
    if (ref_.group.passes == Passes::kWideWindows) return {.kernel = SecondKernel::kWide};
    const bool compacts = kernels_.compact_bytes > 0 && tables_.sweeps_once();
    if (ref_.group.first_trailing != kLastPooled)
      return {.kernel = SecondKernel::kTransposed, .compacts = compacts};

    if (const int64_t vectors = PermuteVectors(); vectors > 0) {
      return {.kernel = SecondKernel::kPermute, .permute_vectors = vectors};
    }
    if (IsQuickerGathered()) return {.kernel = SecondKernel::kGather};
    return {
        .kernel = SecondKernel::kTransposed, .compacts = compacts, .most_gathered_rows = FewRows()};
  }

  // PermuteArgs::vectors, or 0 if another kernel is quicker.
  int64_t PermuteVectors() const {
    int64_t most = kernels_.most_permute_vectors;
    if (kernels_.indexed() && !tables_.single_term()) most = std::min(most, kMostSecondPassVectors);
    if (most == 0 || windows_.widest() > most + kSparePermuteTerms) return 0;
    const int64_t vectors = tables_.LeastPermuteVectors(ref_);
    // `transposed` handles each column and each result once, and for many rows wastes no lanes.

    const bool wastes =
        2 * vectors * kernels_.WholeVectors(row_results_) > 3 * (tables_.columns() + row_results_);
    return vectors > most || (wastes && rows_ >= kernels_.lanes) ? 0 : vectors;
  }

  // With no more rows than this, `transposed` would leave most of its lanes idle.
  int64_t FewRows() const { return kernels_.lanes / 4; }

  bool IsQuickerGathered() const {
    const int64_t lanes = kernels_.lanes;
    // `transposed` would mostly transpose the gaps between windows.
    if (tables_.columns() > 8 * lanes && windows_.advance() > 2 * windows_.widest() + lanes)
      return true;
    // Its tables would take longer to build than they save.
    if (!tables_.has_transposed() && rows_ < lanes && row_results_ > 4 * lanes) return true;
    return rows_ <= FewRows();
  }

  int64_t BatchRows(const KernelChoice& choice) const {
    const SecondKernel kernel = choice.kernel;
    const bool in_place = tables_.single_term() && kernel != SecondKernel::kRows;
    const int64_t row_lanes = std::max(in_place ? 0 : tables_.columns(), row_results_);
    const int64_t rows = std::max<int64_t>(kBatchLanes / row_lanes, 1);
    if (kernel == SecondKernel::kWide && (in_place || rows >= kStreams))
      return RoundUp(rows, kStreams);
    if (kernel < SecondKernel::kPermute) return rows;
    const int64_t least = kernel == SecondKernel::kTransposed ? kernels_.lanes : 1;
    const int64_t whole = std::lcm(kSweptItems * leading_.count, least);
    if (whole * row_lanes <= 2 * kBatchLanes) return RoundUp(rows, whole);
    if (kernel != SecondKernel::kPermute) return RoundUp(rows, least);
    return std::max(rows, kLeastPermuteRows);
  }

  int64_t Lead(const KernelChoice& choice) const {
    const int64_t reach = InputReach(choice) + OutputBytes(choice.batch_rows);
    // The whole lead of a tall window would push its rows out of the L1 cache before their turn.
    const bool is_tall = choice.kernel == SecondKernel::kNone && !tables_.sweeps_once();
    if (is_tall && kernels_.prefetch_cache == Cache::kL1) return reach / 2 + kLeadBytes / 4;
    return reach + kLeadBytes;
  }

  // How many items a second pass reads ahead of an even sweep, if it reads the input itself.
  int64_t ItemsSideBySide(const KernelChoice& choice) const {
    if (choice.kernel == SecondKernel::kWide) return rows_ < kStreams ? 0 : kStreams;
    if (rows_ == 1 || choice.kernel == SecondKernel::kGather) return 0;
    if (choice.kernel == SecondKernel::kPermute) return choice.batch_rows - 1;
    return kernels_.lanes;
  }

  // How much further the kernels may read than an even sweep through the input would have.
  int64_t InputReach(const KernelChoice& choice) const {
    const int64_t size = layout_.element_bytes;
    if (tables_.single_term() && choice.kernel >= SecondKernel::kWide) {
      return ItemsSideBySide(choice) * layout_.input.elements * size;
    }
    // The first pass reads a window's rows side by side. They are in order if one axis has them
    // all.
    int64_t window = 0;
    bool in_order = true;
    for (int axis = 0; axis < ref_.group.first_trailing; ++axis) {
      const AxisWindows& windows = tables_.axis(axis);
      in_order &= window == 0 || windows.extent() == 1;
      const int64_t width = std::min<int64_t>(windows.ends.data()[0] + 1, windows.extent());
      if (window == 0 && width > 1) window = width * layout_.input.stride[axis] * size;
    }
    if (in_order)
      window = std::min(window, SaturatingMul(tables_.sweep_terms(), tables_.row_pitch()));
    if (choice.kernel < SecondKernel::kPermute) return window;
    // Then the cursor goes on through the second pass, so the first has to gain on it.
    const int64_t batch_bytes = choice.batch_rows * leading_.widest * tables_.columns() * size;
    // The L1 cache cannot hold that lead, so for a small batch it is better to do without.
    if (kernels_.prefetch_cache == Cache::kL1 && batch_bytes <= 2 * kSecondPassBytes) return window;
    return window + std::min(batch_bytes, kSecondPassBytes);
  }

  // The most that a batch writes. The kernels gain on the cursor while it fetches that.
  int64_t OutputBytes(int64_t batch) const {
    return std::min(batch, rows_) * row_results_ *
           (kernels_.lane_bytes + (ref_.plan.kernels.indexed() ? int64_t{sizeof(int64_t)} : 0));
  }

  const TileRef& ref_;
  const Kernels& kernels_;
  TileTables& tables_;
  const Layout& layout_;
  const Windows& windows_ = ref_.group.windows[kLastPooled];
  WindowLists leading_ = tables_.leading().terms();
  int64_t rows_ = ref_.rows();
  int64_t row_results_ = ref_.row_results();
};

}  // namespace

KernelChoice KernelChoice::For(const TileRef& ref, const Kernels& kernels, TileTables& tables) {
  return Chooser(ref, kernels, tables).Choose();
}

}  // namespace adaptpool::internal
