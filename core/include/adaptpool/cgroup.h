#ifndef ADAPTPOOL_CGROUP_H_
#define ADAPTPOOL_CGROUP_H_

#include <cstdint>
#include <optional>
#include <string>

namespace adaptpool {

// The tightest limits on this process's control group and its ancestors. Unset means no limit.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<int64_t> memory_bytes;
};

// Reads cgroup v2 or v1 from `root`/proc and `root`/sys.
CgroupLimits ReadCgroupLimits(const std::string& root = "");

}  // namespace adaptpool

#endif  // ADAPTPOOL_CGROUP_H_
