#include "server/telemetry/process_metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>

namespace adaptpool::server {

std::vector<prometheus::MetricFamily> ProcessMetrics::Collect() const {
  prometheus::Registry now;
  const auto gauge = [&](const char* name, const char* help, auto value) {
    prometheus::BuildGauge().Name(name).Help(help).Register(now).Add({}).Set(
        static_cast<double>(value));
  };
  prometheus::BuildCounter()
      .Name("process_cpu_seconds_total")
      .Help("CPU time of all threads, in user and system mode.")
      .Register(now)
      .Add({})
      .Increment(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  gauge("process_start_time_seconds", "When the server started, in Unix time.",
        std::chrono::duration<double>(start_.time_since_epoch()).count());
  if (rlimit limit = {}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    gauge("process_max_fds", "The limit on open descriptors.", limit.rlim_cur);
  }

  // Reading the rest takes a descriptor. Without one to spare, a scrape leaves them out.
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    gauge("process_virtual_memory_bytes", "Bytes of address space.", mapped_pages * getpagesize());
    gauge("process_resident_memory_bytes", "Bytes in RAM.", resident_pages * getpagesize());
  }
  std::error_code error;
  if (const std::filesystem::directory_iterator fds("/proc/self/fd", error); !error) {
    gauge("process_open_fds", "Open descriptors.", std::distance(fds, {}));
  }
  return now.Collect();
}

}  // namespace adaptpool::server
