#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "adaptpool/status_macros.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags/value_parsing.h"
#include "client/cli/memory_limit.h"

namespace adaptpool::cli {
namespace {

using BenchClock = std::chrono::steady_clock;

struct BenchJob {
  TensorInfo input;
  std::vector<Spec> specs;
  std::unique_ptr<Backend> backend;
};

absl::StatusOr<BenchJob> BenchJobFromFlags(const BenchFlags& flags) {
  BenchJob job;
  ADAPTPOOL_ASSIGN_OR_RETURN(job.specs, SpecsFromFlags(flags.spec));
  ADAPTPOOL_ASSIGN_OR_RETURN(job.input.shape, ParseNumbers("--shape", flags.shape));
  const std::optional<DType> dtype = ParseDType(flags.dtype);
  if (!dtype) {
    std::string message = absl::StrCat("--dtype is '", flags.dtype, "', but must be one of");
    for (const DType known : kAllDTypes) absl::StrAppend(&message, " ", DTypeName(known));
    return absl::InvalidArgumentError(message);
  }
  job.input.dtype = *dtype;
  ADAPTPOOL_RETURN_IF_ERROR(LoadLengthsAndRegions(flags.spec, job.specs));
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<Plan> plans, PlanFlags(job.input, job.specs));
  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(job.input));
  ADAPTPOOL_RETURN_IF_ERROR(CheckFitsInMemory(
      "the input and outputs",
      static_cast<double>(bytes) + static_cast<double>(TotalCost(plans).output_bytes)));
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

// The seconds of each call, sorted.
absl::StatusOr<std::vector<double>> TimeCalls(const BenchJob& job, const TensorView& input,
                                              size_t least_calls, BenchClock::duration least_time) {
  std::vector<double> seconds;
  const BenchClock::time_point end = BenchClock::now() + least_time;
  while (seconds.size() < least_calls || BenchClock::now() < end) {
    const BenchClock::time_point start = BenchClock::now();
    ADAPTPOOL_RETURN_IF_ERROR(job.backend->Pool(input, job.specs).status());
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
  ADAPTPOOL_RETURN_IF_ERROR(job.backend->Connect());
  ADAPTPOOL_ASSIGN_OR_RETURN(const Tensor tensor, RandomTensor(job.input));
  const TensorView input = tensor.view();
  ADAPTPOOL_RETURN_IF_ERROR(TimeCalls(job, input, 2, milliseconds(50)).status());  // A warm-up.
  ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<double> seconds,
                             TimeCalls(job, input, 15, milliseconds(200)));
  const double median = seconds[seconds.size() / 2];
  if (json) {
    PrintResult(absl::StrFormat(
        R"({"seconds": %.9g, "min_seconds": %.9g, "max_seconds": %.9g, "runs": %d, "bytes": %d})",
        median, seconds.front(), seconds.back(), seconds.size(), input.data.size()));
  } else {
    PrintResult(absl::StrFormat("%s %s: %s a call, %s/s of input (median of %d; fastest %s)",
                                DTypeName(job.input.dtype), FormatShape(job.input.shape),
                                FormatSeconds(median),
                                FormatBytes(static_cast<double>(input.data.size()) / median),
                                seconds.size(), FormatSeconds(seconds.front())));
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
