#include "buffer_stream.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "errors.h"
#include "gil.h"
#include "threads.h"

namespace adaptpool::python {
namespace {

namespace nb = nanobind;

// More elements than this are pooled on another thread, while the caller's watches for signals.
// They take milliseconds at least, beside which starting a thread is nothing.
constexpr double kWatchedWork = 1 << 26;
constexpr std::chrono::milliseconds kSignalInterval(20);

CancellationToken::Clock::time_point DeadlineAfter(std::optional<double> seconds) {
  using Clock = CancellationToken::Clock;
  if (!seconds) return Clock::time_point::max();
  const std::chrono::duration<double> span(std::max(0.0, *seconds));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
}

}  // namespace

BufferStream::BufferStream(const std::vector<Plan>& plans, const nb::list& outputs,
                           std::optional<double> timeout_seconds)
    : executor_(SharedExecutor()),
      cancellation_(DeadlineAfter(timeout_seconds)),
      stream_(ValueOrRaise(
          Stream::Create(plans, Hold(plans, outputs), {executor_.get(), &cancellation_}))),
      work_per_byte_(static_cast<double>(TotalCost(plans).work) /
                     static_cast<double>(std::max<int64_t>(stream_.remaining(), 1))) {}

std::vector<OutputBuffers> BufferStream::Hold(const std::vector<Plan>& plans,
                                              const nb::list& outputs) {
  const auto next = [&] {
    const nb::object output = outputs[outputs_.size()];
    return outputs_.emplace_back(output, PyBUF_WRITABLE).bytes();
  };
  std::vector<OutputBuffers> buffers;
  for (const Plan& plan : plans) {
    buffers.push_back({.output = next()});
    if (plan.indices()) buffers.back().indices = next();
    if (plan.counts()) buffers.back().counts = next();
  }
  return buffers;
}

void BufferStream::Append(nb::handle chunk) {
  const BufferView input(chunk, PyBUF_SIMPLE);
  const auto append = [&] { return stream_.Append(input.bytes()); };
  if (work_per_byte_ * static_cast<double>(input.bytes().size()) < kWatchedWork) {
    RaiseIfError(WithoutGil(append));
    return;
  }
  // If no thread can be started the task is deferred, and `get` runs it on this one.
  std::future<absl::Status> done = std::async(append);
  while (WithoutGil([&] { return done.wait_for(kSignalInterval); }) ==
         std::future_status::timeout) {
    if (PyErr_CheckSignals() != 0) {
      cancellation_.Cancel();
      WithoutGil([&] { done.wait(); });
      throw nb::python_error();
    }
  }
  RaiseIfError(WithoutGil([&] { return done.get(); }));
}

void BufferStream::Finish() { RaiseIfError(stream_.Finish()); }

}  // namespace adaptpool::python
