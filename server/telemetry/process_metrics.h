#ifndef ADAPTPOOL_SERVER_TELEMETRY_PROCESS_METRICS_H_
#define ADAPTPOOL_SERVER_TELEMETRY_PROCESS_METRICS_H_

#include <prometheus/metric_family.h>

#include <chrono>
#include <vector>

namespace adaptpool::server {

// The process's CPU time, memory and descriptors, under the names that Prometheus's clients give
// them, which dashboards expect. They are read at each scrape.
class ProcessMetrics {
 public:
  std::vector<prometheus::MetricFamily> Collect() const;

 private:
  const std::chrono::system_clock::time_point start_ = std::chrono::system_clock::now();
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TELEMETRY_PROCESS_METRICS_H_
