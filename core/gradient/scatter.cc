#include "core/gradient/scatter.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "core/gradient/chunks.h"
#include "core/gradient/float_types.h"

namespace adaptpool::internal {
namespace {

struct ScatterArrays : Scatter {
  const std::byte* values;
  const std::byte* indices;
  std::byte* result;
};

// Calls `visit(from, to)` with the offsets of each value of an item, and of its place.
template <typename Index, class Visit>
absl::Status ForEachValue(const ScatterArrays& scatter, int64_t item, Visit visit) {
  const int64_t channels = scatter.channels;
  const int64_t count = scatter.outputs * channels;
  const auto positions = static_cast<uint64_t>(scatter.positions);
  const Index* const indices = reinterpret_cast<const Index*>(scatter.indices) + item * count;
  for (int64_t from = 0, channel = 0; from < count;
       ++from, channel = channel + 1 == channels ? 0 : channel + 1) {
    const int64_t index = indices[from];
    if (static_cast<uint64_t>(index) < positions) [[likely]] {
      visit(from, index * channels + channel);
    } else if (index != -1 || !scatter.skips_empty) {
      return absl::InvalidArgumentError(absl::StrCat(
          "indices holds ", index, ", but the pooled axes have ", positions, " cells"));
    }
  }
  return absl::OkStatus();
}

// Without kAdds, `Type` only says how large an element is.
template <class Type, typename Index, bool kAdds>
absl::Status ScatterItems(const ScatterArrays& scatter, Range items) {
  using Stored = typename Type::Stored;
  constexpr bool kWidens = kAdds && !std::is_same_v<Stored, typename Type::Wide>;
  const int64_t size = scatter.positions * scatter.channels;
  // Only the places that get a value are touched.
  const auto sums = kWidens ? std::make_unique_for_overwrite<float[]>(size) : nullptr;
  auto* result = reinterpret_cast<Stored*>(scatter.result) + items.begin * size;
  std::fill_n(result, items.size() * size, 0);
  for (int64_t item = items.begin; item < items.end; ++item, result += size) {
    const auto* values =
        reinterpret_cast<const Stored*>(scatter.values) + item * scatter.outputs * scatter.channels;
    const auto for_each = [&](auto visit) { return ForEachValue<Index>(scatter, item, visit); };
    if constexpr (kWidens) {
      ADAPTPOOL_RETURN_IF_ERROR(for_each([&](int64_t, int64_t to) { sums[to] = 0; }));
      ADAPTPOOL_RETURN_IF_ERROR(
          for_each([&](int64_t from, int64_t to) { sums[to] += Type::Load(values[from]); }));
      ADAPTPOOL_RETURN_IF_ERROR(
          for_each([&](int64_t, int64_t to) { result[to] = Type::Store(sums[to]); }));
    } else {
      ADAPTPOOL_RETURN_IF_ERROR(for_each([&](int64_t from, int64_t to) {
        result[to] = kAdds ? result[to] + values[from] : values[from];
      }));
    }
  }
  return absl::OkStatus();
}

template <typename Index>
auto* ScatterFor(DType dtype, bool adds) {
  if (adds)
    return WithFloatType(dtype, []<class Type>(Type) { return ScatterItems<Type, Index, true>; });
  if (SizeOf(dtype) == 1) return ScatterItems<Plain<uint8_t>, Index, false>;
  if (SizeOf(dtype) == 2) return ScatterItems<Plain<uint16_t>, Index, false>;
  if (SizeOf(dtype) == 4) return ScatterItems<Plain<uint32_t>, Index, false>;
  return ScatterItems<Plain<uint64_t>, Index, false>;
}

}  // namespace

absl::Status Scatter::Run(const std::byte* values, const std::byte* indices, std::byte* result,
                          const RunOptions& options) const {
  const ScatterArrays arrays = {*this, values, indices, result};
  auto* const scatter = index_dtype == DType::kInt64 ? ScatterFor<int64_t>(dtype, adds)
                                                     : ScatterFor<int32_t>(dtype, adds);
  return ForEachChunk({0, items}, (outputs + positions) * channels, options,
                      [&](Range chunk) { return scatter(arrays, chunk); });
}

}  // namespace adaptpool::internal
