#ifndef ADAPTPOOL_SERVER_RESOURCES_H_
#define ADAPTPOOL_SERVER_RESOURCES_H_

#include <algorithm>
#include <chrono>

#include "server/admission.h"
#include "server/message_quota.h"
#include "server/metrics.h"
#include "server/scheduler.h"
#include "server/settings.h"
#include "server/watchdog.h"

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

#endif  // ADAPTPOOL_SERVER_RESOURCES_H_
