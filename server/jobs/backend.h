#ifndef ADAPTPOOL_SERVER_JOBS_BACKEND_H_
#define ADAPTPOOL_SERVER_JOBS_BACKEND_H_

#include <algorithm>
#include <chrono>

#include "server/admission/admission.h"
#include "server/admission/watchdog.h"
#include "server/admission/work_queues.h"
#include "server/config/settings.h"
#include "server/telemetry/metrics.h"
#include "server/transport/message_quota.h"

namespace adaptpool::server {

// What all calls share. The scheduler and the watchdog may hold the last reference to a call, whose
// end uses the members above them.
struct Resources {
  explicit Resources(const Settings& settings)
      : stall_timeout(settings.stall_timeout),
        admission(settings.limits),
        metrics(admission),
        message_quota(settings.limits),
        scheduler(settings.limits.threads),
        watchdog(std::clamp(stall_timeout / 4, std::chrono::milliseconds(1),
                            std::chrono::milliseconds(1000))) {}

  const std::chrono::milliseconds stall_timeout;
  Admission admission;
  Metrics metrics;
  MessageQuota message_quota;
  Scheduler scheduler;
  Watchdog watchdog;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_JOBS_BACKEND_H_
