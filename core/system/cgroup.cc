#include "adaptpool/cgroup.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace adaptpool {
namespace {

// For "no limit", cgroup v1 writes a number near 2^63.
constexpr int64_t kUnlimited = int64_t{1} << 62;

// Word `index` of a file, if it is a number that sets a limit.
std::optional<int64_t> ReadLimit(const std::string& path, int index = 0) {
  std::ifstream file(path);
  std::string word;
  for (int i = 0; i <= index; ++i) file >> word;
  int64_t value = 0;
  if (!file || !absl::SimpleAtoi(word, &value) || value <= 0 || value >= kUnlimited) return {};
  return value;
}

template <typename T>
void Tighten(std::optional<T>& limit, std::optional<T> other) {
  if (other) limit = std::min(limit.value_or(*other), *other);
}

std::optional<double> Cpus(std::optional<int64_t> quota, std::optional<int64_t> period) {
  if (!quota || !period) return {};
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

// Reads the files of both versions; those of the other one are just not there.
void ReadGroup(const std::string& folder, CgroupLimits& limits) {
  Tighten(limits.memory_bytes, ReadLimit(folder + "/memory.max"));
  Tighten(limits.memory_bytes, ReadLimit(folder + "/memory.limit_in_bytes"));
  Tighten(limits.cpus, Cpus(ReadLimit(folder + "/cpu.max"), ReadLimit(folder + "/cpu.max", 1)));
  Tighten(limits.cpus,
          Cpus(ReadLimit(folder + "/cpu.cfs_quota_us"), ReadLimit(folder + "/cpu.cfs_period_us")));
}

}  // namespace

CgroupLimits ReadCgroupLimits(const std::string& root) {
  CgroupLimits limits;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 has one line, with no controllers.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    for (const auto controller : absl::StrSplit(fields[1], ',')) {
      if (!controller.empty() && controller != "cpu" && controller != "memory") continue;
      // Walking up to the mount also serves a container, which sees its own group there.
      for (std::string path = fields[2];; path.resize(path.rfind('/'))) {
        ReadGroup(absl::StrCat(root, "/sys/fs/cgroup/", controller, path), limits);
        if (path.find('/') == std::string::npos) break;
      }
    }
  }
  return limits;
}

}  // namespace adaptpool
