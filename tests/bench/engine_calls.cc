// The engine and the memory floor behind a C interface, for engine_calls.py.

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "adaptpool/pool.h"
#include "adaptpool/version.h"

#if defined(__x86_64__)
#define ADAPTPOOL_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ADAPTPOOL_WIDEST_VECTORS
#endif

namespace adaptpool {

struct BenchJob {
  TensorView input;
  std::vector<Spec> specs;
  std::unique_ptr<Executor> executor;
  std::vector<Result> kept;
  std::atomic<uint64_t> checksum = 0;
};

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

BenchJob* BenchCreate(const char* dtype, const int64_t* shape, int rank, const std::byte* data,
                      int threads) {
  const TensorInfo info = {ParseDType(dtype).value(), {shape, shape + rank}};
  return new BenchJob{.input = {info, {data, static_cast<size_t>(ByteSize(info).value())}},
                      .executor = MakeThreadPool(threads)};
}

void BenchDestroy(BenchJob* job) { delete job; }

// `sizes` is the output size, or the kernel if there is a `stride`. Null stands for an unset field.
void BenchAddSpec(BenchJob* job, bool average, bool indices, int axis, int axes,
                  const int64_t* sizes, const int64_t* stride, const int64_t* padding,
                  const int64_t* lengths, const float* regions, int64_t region_count) {
  Spec& spec = job->specs.emplace_back();
  spec.reduction = average ? Reduction::kAvg : Reduction::kMax;
  spec.return_indices = indices;
  spec.axis = axis;
  (stride != nullptr ? spec.kernel : spec.output_size).assign(sizes, sizes + axes);
  if (stride != nullptr) spec.stride.assign(stride, stride + axes);
  if (padding != nullptr) spec.padding.assign(padding, padding + axes);
  if (lengths != nullptr) spec.lengths.emplace(lengths, lengths + job->input.info.shape[0]);
  if (regions != nullptr) {
    spec.regions = RegionsFromTensor({{DType::kFloat32, {region_count, 5}},
                                      std::as_bytes(std::span(regions, region_count * 5))})
                       .value();
  }
}

// One whole call: planning, allocation, pooling and release.
void BenchPool(BenchJob* job) {
  if (!Pool(job->input, job->specs, {job->executor.get()}).ok()) std::abort();
}

// Pools, and keeps the results for BenchResult and as the sizes for BenchFloor.
void BenchPoolAndKeep(BenchJob* job) {
  job->kept = Pool(job->input, job->specs, {job->executor.get()}).value();
}

const std::byte* BenchResult(BenchJob* job, int spec, bool indices) {
  const OutputBuffers buffers = job->kept.at(spec).buffers();
  return (indices ? buffers.indices : buffers.output).data();
}

// Reads the input once and writes outputs of the right sizes, with the engine's threads and
// allocator.
void BenchFloor(BenchJob* job, Reading reading) {
  std::vector<Buffer> outputs;
  size_t bytes = job->input.data.size();
  for (const OutputBuffers& buffers : BuffersOf(job->kept)) {
    for (const auto output : {buffers.output, buffers.indices}) {
      if (!output.empty()) outputs.push_back(Buffer::Allocate(std::ssize(output)).value());
      bytes += output.size();
    }
  }
  const size_t count = bytes / (256 << 10) + 1;
  job->executor->ParallelFor(static_cast<int64_t>(count), [&](int64_t i) {
    const std::span<const std::byte> input = Share(job->input.data, i, count);
    job->checksum += ReadLines(input.data(), input.size(), reading);
    for (Buffer& output : outputs) std::ranges::fill(Share(output.span(), i, count), std::byte{1});
  });
}

// The heap that a new thread holds after doing the whole job by itself.
int64_t BenchScratchBytes(BenchJob* job) {
  const auto in_use = [] {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  };
  int64_t bytes = 0;
  std::thread([&] {
    const int64_t before = in_use();
    if (!Pool(job->input, job->specs).ok()) std::abort();
    bytes = in_use() - before;
  }).join();
  return bytes;
}

}  // extern "C"

}  // namespace adaptpool
