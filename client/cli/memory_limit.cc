#include "client/cli/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "adaptpool/cgroup.h"
#include "client/cli/console.h"

namespace adaptpool::cli {

absl::Status CheckFitsInMemory(const char* what, double bytes) {
  static const double limit = [] {
    const int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    return static_cast<double>(
        std::min(machine, ReadCgroupLimits().memory_bytes.value_or(machine)));
  }();
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(what, " would take ", FormatBytes(bytes),
                                                   ", above the limit of ", FormatBytes(limit),
                                                   ", all the memory that there is"));
}

}  // namespace adaptpool::cli
