#ifndef ADAPTPOOL_SERVER_TELEMETRY_METRICS_H_
#define ADAPTPOOL_SERVER_TELEMETRY_METRICS_H_

#include <memory>
#include <string>

#include "server/config/limits.h"
#include "server/telemetry/call_record.h"
#include "server/telemetry/usage.h"

namespace adaptpool::server {

// The server's Prometheus metrics. No label takes its value from a client. Safe across threads.
class Metrics {
 public:
  // `usage` must outlive the metrics.
  Metrics(const Limits& limits, const Usage& usage);
  ~Metrics();

  // All of them, in Prometheus's text format.
  std::string Scrape() const;

  void Count(const CallRecord& call);

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TELEMETRY_METRICS_H_
