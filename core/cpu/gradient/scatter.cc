#include "core/cpu/gradient/scatter.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "core/cpu/tiles/scratch.h"

namespace adaptpool::internal {
namespace {

bool IsWrong(const Scatter& scatter, int64_t index) {
  return index >= scatter.positions || index < (scatter.skips_empty ? -1 : 0);
}

// A tile's part of each array.
struct ScatterTile {
  int64_t items;
  int64_t outputs;
  Range positions;
  const std::byte* values;
  const std::byte* indices;
  std::byte* result;
};

// Floats add up. An unsigned `T` stands for any element of its size.
template <typename T, typename Index, bool kOneChannel>
bool ScatterValues(const Scatter& scatter, const ScatterTile tile) {
  const int64_t channels = kOneChannel ? 1 : scatter.channels;
  const auto size = static_cast<uint64_t>(tile.positions.size());
  const auto* value = reinterpret_cast<const T*>(tile.values);
  const auto* index = reinterpret_cast<const Index*>(tile.indices);
  auto* result = reinterpret_cast<T*>(tile.result);
  bool wrong = false;
  for (int64_t item = 0; item < tile.items; ++item, result += size * channels) {
    for (int64_t output = 0; output < tile.outputs;
         ++output, value += channels, index += channels) {
#pragma GCC unroll 4
      for (int64_t channel = 0; channel < channels; ++channel) {
        const uint64_t place =
            static_cast<uint64_t>(int64_t{index[channel]}) - tile.positions.begin;
        if (place >= size) [[unlikely]] {
          wrong |= IsWrong(scatter, index[channel]);
          continue;
        }
        T& to = result[place * channels + channel];
        to = std::is_floating_point_v<T> ? to + value[channel] : value[channel];
      }
    }
  }
  return !wrong;
}

template <typename T>
bool ScatterAs(const Scatter& scatter, const ScatterTile& tile) {
  if (scatter.index_dtype == DType::kInt32) return ScatterValues<T, int32_t, false>(scatter, tile);
  return scatter.channels == 1 ? ScatterValues<T, int64_t, true>(scatter, tile)
                               : ScatterValues<T, int64_t, false>(scatter, tile);
}

bool ScatterLanes(const Scatter& scatter, int64_t size, const ScatterTile& tile) {
  if (scatter.adds) return (size == 4 ? ScatterAs<float> : ScatterAs<double>)(scatter, tile);
  if (size <= 2) return (size == 1 ? ScatterAs<uint8_t> : ScatterAs<uint16_t>)(scatter, tile);
  return (size == 4 ? ScatterAs<uint32_t> : ScatterAs<uint64_t>)(scatter, tile);
}

}  // namespace

bool Scatter::Run(Range some_items, Range some_positions, std::span<const Outputs> sources) const {
  const int64_t size = SizeOf(dtype);
  const int64_t lane_bytes = adds ? adds->lane_bytes : size;
  const bool widens = lane_bytes > size;
  const int64_t written = some_items.size() * some_positions.size() * channels;
  std::byte* const elements =
      result + (some_items.begin * positions + some_positions.begin) * channels * size;
  Scratch<>* const scratch = widens ? ThreadScratch::Get().gradient : nullptr;
  std::byte* const lanes = widens ? scratch[1].Reserve(written * lane_bytes) : elements;
  std::memset(lanes, 0, written * lane_bytes);
  bool in_range = true;
  for (const auto& [item, range] : sources) {
    const int64_t first = (item * outputs + range.begin) * channels;
    const std::byte* from = values + first * size;
    if (widens) {
      const int64_t read = some_items.size() * range.size() * channels;
      adds->load(from, read, scratch[0].Reserve(read * lane_bytes));
      from = scratch[0].data();
    }
    in_range &= ScatterLanes(*this, lane_bytes,
                             {some_items.size(), range.size(), some_positions, from,
                              indices + first * SizeOf(index_dtype), lanes});
  }
  if (widens) {
    adds->store(lanes, written, elements);
    for (int i = 0; i < 2; ++i) scratch[i].Trim(kMostKeptScratch);
  }
  return in_range;
}

int64_t Scatter::FirstWrongIndex(int64_t items) const {
  int64_t index = 0;
  for (int64_t i = 0; i < items * outputs * channels && (i == 0 || !IsWrong(*this, index)); ++i) {
    index = index_dtype == DType::kInt32 ? reinterpret_cast<const int32_t*>(indices)[i]
                                         : reinterpret_cast<const int64_t*>(indices)[i];
  }
  return index;
}

}  // namespace adaptpool::internal
