// The least that any pool must do, behind a C interface for memory_floor.py.

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "adaptpool/buffer.h"
#include "adaptpool/executor.h"
#include "adaptpool/version.h"

#if defined(__x86_64__)
#define ADAPTPOOL_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ADAPTPOOL_WIDEST_VECTORS
#endif

namespace adaptpool {
namespace {

// A wider vector than the machine has would be kept in memory.
using Vector = uint64_t __attribute__((vector_size(32)));

// Which way is quickest depends on the machine, and on the cache that holds the input.
enum class Reading : uint8_t { kInOrder, kPrefetchedInOrder, kStreams, kPrefetchedStreams };

// Reads each whole line once, four at a time.
ADAPTPOOL_WIDEST_VECTORS uint64_t ReadLines(const std::byte* data, size_t size, Reading reading) {
  constexpr size_t kStreams = 4;
  constexpr size_t kLine = 2 * sizeof(Vector);
  const size_t part = size / kLine / kStreams * kLine;
  const bool in_order = reading == Reading::kInOrder || reading == Reading::kPrefetchedInOrder;
  const size_t apart = in_order ? kLine : part;
  const size_t step = in_order ? kStreams * kLine : kLine;
  const bool prefetches =
      reading == Reading::kPrefetchedInOrder || reading == Reading::kPrefetchedStreams;
  const size_t lead = in_order ? 16384 : 1024;
  Vector sums[2] = {};
  for (size_t done = 0, offset = 0; done < part; done += kLine, offset += step) {
#pragma GCC unroll 4
    for (size_t stream = 0; stream < kStreams; ++stream) {
      const std::byte* line = data + stream * apart + offset;
      if (prefetches) __builtin_prefetch(line + lead);
      for (Vector& sum : sums) {
        Vector half;
        std::memcpy(&half, line, sizeof(half));
        sum ^= half;
        line += sizeof(half);
      }
    }
  }
  const Vector sum = sums[0] ^ sums[1];
  return sum[0] ^ sum[1] ^ sum[2] ^ sum[3];
}

// Part `i` of `count`, cut at cache lines.
template <typename Byte>
std::span<Byte> Share(std::span<Byte> bytes, size_t i, size_t count) {
  const size_t size = (bytes.size() / count / 256 + 1) * 256;
  const size_t begin = std::min(i * size, bytes.size());
  return bytes.subspan(begin, std::min(size, bytes.size() - begin));
}

}  // namespace

extern "C" {

const char* BenchSimdTarget() { return SimdTarget(); }

Executor* BenchThreads(int threads) { return MakeThreadPool(threads).release(); }

// Reads the input once and writes as many bytes as the outputs have, with the engine's allocator.
uint64_t BenchFloor(Executor* threads, Reading reading, const std::byte* data, size_t input_bytes,
                    int64_t output_bytes) {
  Buffer output = Buffer::Allocate(output_bytes).value();
  const size_t count = (input_bytes + output_bytes) / (256 << 10) + 1;
  std::atomic<uint64_t> checksum = 0;
  threads->ParallelFor(static_cast<int64_t>(count), [&](int64_t i) {
    const std::span<const std::byte> input = Share(std::span(data, input_bytes), i, count);
    checksum += ReadLines(input.data(), input.size(), reading);
    std::ranges::fill(Share(output.span(), i, count), std::byte{1});
  });
  return checksum;
}

size_t BenchHeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // extern "C"

}  // namespace adaptpool
