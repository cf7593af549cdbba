#include "server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "adaptpool/version.h"
#include "server/telemetry/process_metrics.h"

namespace adaptpool::server {
namespace {

// Reads the counters at each scrape.
class UsageCollector {
 public:
  UsageCollector(const Limits& limits, const Usage& usage) : limits_(limits), usage_(usage) {}

  std::vector<prometheus::MetricFamily> Collect() const {
    prometheus::Registry now;
    const auto gauge = [&](const char* name, const char* help, int64_t value) {
      prometheus::BuildGauge().Name(name).Help(help).Register(now).Add({}).Set(
          static_cast<double>(value));
    };
    gauge("adaptpool_memory_budget_bytes", "The value of --memory-budget.", limits_.memory_budget);
    gauge("adaptpool_memory_budget_used_bytes", "Bytes of the budget that jobs hold now.",
          usage_.bytes());
    gauge("adaptpool_max_calls", "The value of --max-calls.", limits_.max_calls);
    gauge("adaptpool_calls_in_progress", "Pooling calls admitted and not yet ended.", usage_.calls);
    gauge("adaptpool_calls_waiting", "Pooling calls that wait for their request, without a place.",
          std::max<int64_t>(usage_.open_calls - usage_.calls, 0));
    gauge("adaptpool_max_shared_regions", "The value of --max-shared-regions.",
          limits_.max_shared_regions);
    gauge("adaptpool_shared_regions", "Clients' regions that are mapped.", usage_.shared_regions);
    gauge("adaptpool_shared_memory_bytes", "The value of --max-shared-memory.",
          limits_.max_shared_memory);
    gauge("adaptpool_shared_memory_used_bytes", "Bytes of the regions that are mapped.",
          usage_.shared_bytes);

    auto& refusals = prometheus::BuildCounter()
                         .Name("adaptpool_refusals_total")
                         .Help("Calls and batch items turned away, by reason.")
                         .Register(now);
    constexpr const char* kReasons[kRefusalCount] = {"draining",     "busy_calls",  "busy_memory",
                                                     "message_size", "output_size", "work",
                                                     "shared_memory"};
    for (size_t i = 0; i < kRefusalCount; ++i) {
      refusals.Add({{"reason", kReasons[i]}}).Increment(static_cast<double>(usage_.refusals[i]));
    }
    return now.Collect();
  }

 private:
  const Limits limits_;
  const Usage& usage_;
};

double InSeconds(CallRecord::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

class Metrics::State {
 public:
  State(const Limits& limits, const Usage& usage) : usage_(limits, usage) {
    prometheus::BuildGauge()
        .Name("adaptpool_build_info")
        .Help("Always 1. The labels give the release and the kernels' instruction set.")
        .Register(registry_)
        .Add({{"version", Version()}, {"simd_target", SimdTarget()}})
        .Set(1);
    failed_items_ = &AddCounter("adaptpool_failed_batch_items_total",
                                "Items of PoolBatch calls that failed alone.", {});
    for (size_t i = 0; i < kMethodCount; ++i) methods_[i] = AddSeries(static_cast<Method>(i));
  }

  std::string Scrape() const {
    const prometheus::TextSerializer text;
    return text.Serialize(registry_.Collect()) + text.Serialize(usage_.Collect()) +
           text.Serialize(process_.Collect());
  }

  void Count(const CallRecord& call) {
    const Series& series = methods_[static_cast<size_t>(call.method)];
    series.received_bytes->Increment(static_cast<double>(call.received_bytes));
    series.sent_bytes->Increment(static_cast<double>(call.sent_bytes));
    failed_items_->Increment(static_cast<double>(call.failed_items));
    series.duration->Observe(InSeconds(CallRecord::Clock::now() - call.start));
    if (series.compute_time != nullptr && call.compute_time.count() > 0) {
      series.queue_time->Observe(InSeconds(call.queue_time));
      series.compute_time->Observe(InSeconds(call.compute_time));
    }
    prometheus::Counter* calls = series.calls[static_cast<size_t>(call.status.code())];
    (calls != nullptr ? *calls : AddCalls(call.method, call.status.code())).Increment();
  }

 private:
  // Looked up once, since a look-up by label takes a lock.
  struct Series {
    std::array<prometheus::Counter*, 17> calls = {};  // By status code; null for the rare ones.
    prometheus::Counter* received_bytes = nullptr;
    prometheus::Counter* sent_bytes = nullptr;
    prometheus::Histogram* duration = nullptr;
    prometheus::Histogram* queue_time = nullptr;  // These two are null unless the method pools.
    prometheus::Histogram* compute_time = nullptr;
  };

  Series AddSeries(Method method) {
    const prometheus::Labels labels = {{"method", MethodName(method)}};
    Series series;
    // A series that starts at 0 lets rate() see its first event.
    using Code = absl::StatusCode;
    for (const Code code :
         {Code::kOk, Code::kCancelled, Code::kInvalidArgument, Code::kDeadlineExceeded,
          Code::kResourceExhausted, Code::kUnavailable}) {
      series.calls[static_cast<size_t>(code)] = &AddCalls(method, code);
    }
    series.received_bytes =
        &AddCounter("adaptpool_received_bytes_total", "Bytes of request messages.", labels);
    series.sent_bytes =
        &AddCounter("adaptpool_sent_bytes_total", "Bytes of reply messages.", labels);
    series.duration =
        &AddHistogram("adaptpool_call_seconds", "Time from a call's start to its end.", labels);
    if (method < Method::kExplain) {
      series.queue_time =
          &AddHistogram("adaptpool_queue_seconds", "Time that a call waited for threads.", labels);
      series.compute_time =
          &AddHistogram("adaptpool_compute_seconds",
                        "Time that a call spent decoding, pooling and encoding.", labels);
    }
    return series;
  }

  prometheus::Counter& AddCalls(Method method, absl::StatusCode code) {
    return AddCounter("adaptpool_calls_total", "Calls ended, by method and gRPC status code.",
                      {{"method", MethodName(method)}, {"code", absl::StatusCodeToString(code)}});
  }

  prometheus::Counter& AddCounter(const char* name, const char* help,
                                  const prometheus::Labels& labels) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry_).Add(labels);
  }

  prometheus::Histogram& AddHistogram(const char* name, const char* help,
                                      const prometheus::Labels& labels) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry_).Add(
        labels, prometheus::Histogram::BucketBoundaries{0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03,
                                                        0.1, 0.3, 1, 3, 10, 30, 100});
  }

  prometheus::Registry registry_;
  const UsageCollector usage_;
  const ProcessMetrics process_{};
  prometheus::Counter* failed_items_ = nullptr;
  std::array<Series, kMethodCount> methods_;
};

Metrics::Metrics(const Limits& limits, const Usage& usage)
    : state_(std::make_unique<State>(limits, usage)) {}

Metrics::~Metrics() = default;

std::string Metrics::Scrape() const { return state_->Scrape(); }

void Metrics::Count(const CallRecord& call) { state_->Count(call); }

}  // namespace adaptpool::server
