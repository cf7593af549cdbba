#ifndef ADAPTPOOL_CORE_PLAN_CELL_FILTER_H_
#define ADAPTPOOL_CORE_PLAN_CELL_FILTER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "adaptpool/spec.h"
#include "core/base/bit_range.h"
#include "core/plan/validation.h"

namespace adaptpool::internal {

// Which cells a plan leaves out, by its `mask` and its `ignore`.
struct CellFilter {
  // Checks those two fields.
  static absl::StatusOr<CellFilter> Create(const TensorInfo& input, const Spec& spec,
                                           PooledAxes axes);

  bool has_mask() const { return mask_item_bytes > 0; }
  bool leaves_out() const { return has_mask() || ignored != BitRange(); }

  // Where the mask has the entry of the element at `offset` in an item that has `channels`.
  int64_t MaskOffset(int64_t item, int64_t offset, int64_t channels) const {
    return item / items_per_mask * mask_item_bytes + (spans_channels ? offset / channels : offset);
  }

  // The mask of a run that was given the entries `given`.
  std::span<const std::byte> MaskOr(std::span<const std::byte> given) const {
    return given_at_run ? given : mask;
  }

  // One byte an entry, which is 0 for a cell that is left out.
  std::span<const std::byte> mask;
  bool given_at_run = false;
  std::shared_ptr<const void> mask_owner;
  // This many consecutive items share their entries, of which there are `mask_item_bytes`.
  int64_t items_per_mask = 1;
  int64_t mask_item_bytes = 0;
  // Whether one entry stands for several channels.
  bool spans_channels = false;

  BitRange ignored;
};

// Those that a mask may have.
std::vector<std::vector<int64_t>> ShapesOfMask(const TensorInfo& input, PooledAxes axes);
std::string FormatShapes(std::span<const std::vector<int64_t>> shapes);

// Writes a byte for each element of a mask, which is 0 only where that is.
void NarrowMask(DType dtype, std::span<const std::byte> elements, std::byte* entries);

// The bits of the output that a window with no cell gets.
uint64_t EmptyWindowBits(DType output, const Spec& spec);

}  // namespace adaptpool::internal

#endif  // ADAPTPOOL_CORE_PLAN_CELL_FILTER_H_
