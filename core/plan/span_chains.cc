#include "core/plan/span_chains.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "core/base/arithmetic.h"

namespace adaptpool::internal {
namespace {

void Measure(SpanChain& chain) {
  const std::vector<Range>& windows = chain.windows;
  for (int64_t i = 0, first_open = 0; i < std::ssize(windows); ++i) {
    chain.widest = std::max(chain.widest, windows[i].size());
    if (i > 0) {
      chain.longest_step = std::max(chain.longest_step, windows[i].begin - windows[i - 1].begin);
    }
    chain.total_width = SaturatingAdd(chain.total_width, windows[i].size());
    while (windows[first_open].end <= windows[i].begin) ++first_open;
    chain.most_over_a_cell = std::max(chain.most_over_a_cell, i - first_open + 1);
  }
}

}  // namespace

std::vector<SpanChain> ChainSpans(std::span<const Window> spans) {
  std::vector<int64_t> order;
  order.reserve(spans.size());
  for (int64_t i = 0; i < std::ssize(spans); ++i) {
    if (spans[i].start < spans[i].end) order.push_back(i);
  }
  const auto key = [&](int64_t i) { return std::tuple(spans[i].start, spans[i].end, i); };
  const bool sorted = std::ranges::is_sorted(order, {}, key);
  if (!sorted) std::ranges::sort(order, {}, key);

  // Each goes to the first chain that can take it, so the chains' last ends descend.
  std::vector<SpanChain> chains(1);
  chains[0].windows.reserve(order.size());
  chains[0].outputs.reserve(order.size());
  for (const int64_t i : order) {
    auto chain = std::ranges::partition_point(chains, [&](const SpanChain& some) {
      return !some.windows.empty() && some.windows.back().end > spans[i].end;
    });
    if (chain == chains.end()) chain = chains.emplace(chain);
    chain->windows.push_back({spans[i].start, spans[i].end});
    chain->outputs.push_back(i);
  }
  std::ranges::for_each(chains, Measure);
  chains[0].in_place = sorted && chains[0].windows.size() == spans.size();
  return chains;
}

}  // namespace adaptpool::internal
