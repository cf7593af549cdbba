#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>
#include <random>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "adaptpool/result_fields.h"
#include "adaptpool/spec_fields.h"
#include "adaptpool/status_macros.h"
#include "client/cli/commands/commands.h"
#include "client/cli/memory_limit.h"
#include "nlohmann/json.hpp"

namespace adaptpool::cli {
namespace {

using BenchClock = std::chrono::steady_clock;

struct BenchJob {
  TensorInfo input;
  std::vector<Spec> specs;
  int64_t bytes_read = 0;
  std::unique_ptr<Backend> backend;
};

// Lengths, regions, spans and a stride beyond the kernel leave cells unread. Windows that overlap
// count each time, up to the whole input.
int64_t BytesRead(const Plan& plan, const Spec& spec) {
  const TensorInfo& input = plan.input();
  const int64_t size = SizeOf(input.dtype);
  const int64_t written = ByteSize(plan.output()).value_or(0) / SizeOf(plan.output().dtype);
  const int64_t read = std::min(plan.cost().work - written, ByteSize(input).value_or(0) / size);
  if (!spec.lengths || read == 0) return read * size;
  const int64_t slice = read / input.shape.front() / input.shape[plan.first_axis()];
  return std::reduce(spec.lengths->begin(), spec.lengths->end()) * slice * size;
}

absl::StatusOr<BenchJob> BenchJobFromFlags(const BenchFlags& flags) {
  BenchJob job;
  ADAPTPOOL_ASSIGN_OR_RETURN(job.specs, SpecsFromFlags(flags.spec));
  ADAPTPOOL_ASSIGN_OR_RETURN(job.input.shape, ParseSizes("--shape", flags.shape));
  const std::optional<DType> dtype = ParseDType(flags.dtype);
  if (!dtype) {
    std::string message = absl::StrCat("--dtype is '", flags.dtype, "', but must be one of");
    for (const DType known : kAllDTypes) absl::StrAppend(&message, " ", DTypeName(known));
    return absl::InvalidArgumentError(message);
  }
  job.input.dtype = *dtype;
  ADAPTPOOL_RETURN_IF_ERROR(LoadSpecFiles(flags.spec, job.specs));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Plan> plans, PlanFlags(job.input, job.specs));
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(job.input));
  ADAPTPOOL_RETURN_IF_ERROR(CheckFitsInMemory(
      "the input and outputs",
      static_cast<double>(bytes) + 2 * static_cast<double>(TotalCost(plans).output_bytes)));
  for (size_t i = 0; i < plans.size(); ++i) {
    job.bytes_read = std::max(job.bytes_read, BytesRead(plans[i], job.specs[i]));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(job.backend, BackendFromFlags(flags.server, flags.threads));
  return job;
}

// Floats are uniform in [-1, 1), and integers over their whole range.
absl::StatusOr<Tensor> RandomTensor(const TensorInfo& info) {
  ADAPTPOOL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(info));
  std::mt19937_64 random(1);
  const size_t element_size = SizeOf(info.dtype);
  const bool is_float = IsFloat(info.dtype);
  for (size_t at = 0; at < tensor.data.size(); at += element_size) {
    const auto bits = static_cast<int64_t>(random());
    if (is_float) {
      std::ignore =
          StoreFromDouble(info.dtype, static_cast<double>(bits) * 0x1p-63, tensor.data.data() + at);
    } else {
      std::memcpy(tensor.data.data() + at, &bits, element_size);
    }
  }
  return tensor;
}

// Every path gives the same bytes, so the timed one is held to another: this process, on one
// thread, with the input in pieces.
absl::Status CheckResult(const BenchJob& job, const PreparedCall& call, const TensorView& input) {
  const auto read = [&](int64_t offset, std::span<std::byte> out) {
    std::ranges::copy(input.data.subspan(offset, out.size()), out.begin());
    return absl::OkStatus();
  };
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> actual, call.run(input.data));
  ADAPTPOOL_ASSIGN_OR_RETURN(std::vector<Result> expected,
                             MakeEmbeddedBackend(1)->PoolFrom({job.input, read}, job.specs, ""));
  const auto same = [](const OutputBuffers& a, const OutputBuffers& b) {
    return std::ranges::all_of(kResultFields, [&](const ResultField& field) {
      return std::ranges::equal(a.*field.buffer, b.*field.buffer);
    });
  };
  if (std::ranges::equal(BuffersOf(actual), BuffersOf(expected), same)) return absl::OkStatus();
  return absl::DataLossError(
      "the result differs from the one streamed on one thread of this process");
}

// The seconds of each call, sorted.
absl::StatusOr<std::vector<double>> TimeCalls(const PreparedCall& call, const TensorView& input,
                                              size_t least_calls, BenchClock::duration least_time) {
  std::vector<double> seconds;
  const BenchClock::time_point end = BenchClock::now() + least_time;
  while (seconds.size() < least_calls || BenchClock::now() < end) {
    const BenchClock::time_point start = BenchClock::now();
    ADAPTPOOL_RETURN_IF_ERROR(call.run(input.data).status());
    seconds.push_back(std::chrono::duration<double>(BenchClock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds;
}

std::string FormatSeconds(double seconds) {
  if (seconds < 1e-3) return absl::StrFormat("%.1f us", seconds * 1e6);
  if (seconds < 1) return absl::StrFormat("%.2f ms", seconds * 1e3);
  return absl::StrFormat("%.2f s", seconds);
}

absl::Status Measure(const BenchJob& job, bool json) {
  using std::chrono::milliseconds;
  ADAPTPOOL_ASSIGN_OR_RETURN(const EngineInfo engine, job.backend->Connect());
  ADAPTPOOL_ASSIGN_OR_RETURN(const Tensor tensor, RandomTensor(job.input));
  const TensorView input = tensor.view();
  ADAPTPOOL_ASSIGN_OR_RETURN(const PreparedCall call, job.backend->Prepare(job.input, job.specs));
  ADAPTPOOL_RETURN_IF_ERROR(CheckResult(job, call, input));
  ADAPTPOOL_RETURN_IF_ERROR(TimeCalls(call, input, 2, milliseconds(50)).status());  // A warm-up.
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<double> seconds,
                             TimeCalls(call, input, 15, milliseconds(200)));
  const double median = seconds[seconds.size() / 2];
  const std::vector<std::string> description =
      absl::StrSplit(call.description, '\n', absl::SkipEmpty());
  if (json) {
    const nlohmann::ordered_json figures = {{"seconds", median},
                                            {"min_seconds", seconds.front()},
                                            {"max_seconds", seconds.back()},
                                            {"runs", seconds.size()},
                                            {"bytes", job.bytes_read},
                                            {"threads", engine.threads},
                                            {"simd_target", Printable(engine.simd_target)},
                                            {"operator", description}};
    PrintResult(figures.dump());
  } else {
    PrintResult(absl::StrFormat("%s %s: %s a call, %s/s read (%s, %s; median of %d; fastest %s)",
                                DTypeName(job.input.dtype), FormatShape(job.input.shape),
                                FormatSeconds(median),
                                FormatBytes(static_cast<double>(job.bytes_read) / median),
                                Counted(engine.threads, "thread"), engine.simd_target,
                                seconds.size(), FormatSeconds(seconds.front())));
    for (const std::string& line : description) PrintResult(line);
  }
  return absl::OkStatus();
}

}  // namespace

ExitStatus RunBench(const BenchFlags& flags) {
  const absl::StatusOr<BenchJob> job = BenchJobFromFlags(flags);
  if (!job.ok()) return Fail(kExitUsage, job.status());
  const absl::Status status = Measure(*job, flags.json);
  return status.ok() ? kExitDone : Fail(kExitFailed, status);
}

}  // namespace adaptpool::cli
