#include "core/cpu/tiles/kernel_choice.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#include "core/base/arithmetic.h"

namespace adaptpool::internal {
namespace {

// Lanes of scratch that one batch of rows fills, so that it stays in the L1 cache.
constexpr int64_t kBatchLanes = 2048;

// Rows that share the setting up of each vector of `permute`.
constexpr int64_t kLeastPermuteRows = 4;

// Of one channel. The end of a row is slow to halve.
constexpr int64_t kLeastHalvedRowBytes = 128;

class Chooser {
 public:
  Chooser(const TileRef& ref, const Kernels& kernels, TileTables& tables)
      : ref_(ref), kernels_(kernels), tables_(tables) {}

  KernelChoice Choose() const {
    KernelChoice choice = ChooseKernel();
    choice.batch_rows = BatchRows(choice.kernel);
    return choice;
  }

 private:
  KernelChoice ChooseKernel() const {
    if (ref_.group.passes == Passes::kRowsOnce) return {.kernel = SecondKernel::kNone};
    if (ref_.group.passes == Passes::kRowsTwice) return {.kernel = SecondKernel::kRows};
    if (Halves()) return {.kernel = SecondKernel::kHalving};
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

  // Only where every sum is exact, so that the order of additions cannot show.
  bool Halves() const {
    if (ref_.plan.halve_rows == nullptr || ref_.group.first_trailing != kLastPooled) return false;
    const Layout& layout = ref_.plan.layout();
    const auto [starts, ends, count] = tables_.axis(kLastPooled).spans();
    const int64_t width = ends[0];
    const int64_t largest = leading_.widest * width << (8 * layout.element_bytes);
    if (width < 2 || width > kMostHalvedWidth || !std::has_single_bit<uint64_t>(width) ||
        windows_.dilation() > 1 || tables_.channels() < layout.input.length[kChannels] ||
        tables_.row_positions() * layout.element_bytes < kLeastHalvedRowBytes ||
        (layout.element_bytes == 1 && leading_.widest > kMostHalvedByteTerms) ||
        largest > int64_t{1} << (kernels_.lane_bytes == 4 ? 24 : 31)) {
      return false;
    }
    int32_t differs = 0;
    for (int32_t i = 1; i < count; ++i)
      differs |= (starts[i] ^ ends[i - 1]) | ((starts[i] - starts[i - 1]) ^ ends[0]);
    return differs == 0 && ends[count - 1] - starts[count - 1] <= width;
  }

  // PermuteArgs::vectors, or 0 if another kernel is quicker.
  int64_t PermuteVectors() const {
    int64_t most = kernels_.most_permute_vectors;
    if (kernels_.indexed() && !tables_.single_term()) most = std::min(most, kMostSecondPassVectors);
    if (most == 0 || CeilDiv(windows_.widest(), windows_.dilation()) > most + kSparePermuteTerms)
      return 0;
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

  int64_t BatchRows(SecondKernel kernel) const {
    const bool in_place = kernel == SecondKernel::kHalving ||
                          (tables_.single_term() && kernel != SecondKernel::kRows);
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

  const TileRef& ref_;
  const Kernels& kernels_;
  TileTables& tables_;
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
