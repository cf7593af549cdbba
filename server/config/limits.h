#ifndef ADAPTPOOL_SERVER_CONFIG_LIMITS_H_
#define ADAPTPOOL_SERVER_CONFIG_LIMITS_H_

#include <algorithm>
#include <cstdint>

#include "server/config/units.h"

namespace adaptpool::server {

// A call's input that has arrived and is not yet pooled: two chunks, and the flow-control window.
inline constexpr int64_t kBytesInTransit = 8 * kMiB;

// A call takes no place and no budget until its request, or this much of it, has arrived. Until
// then it holds only what it has sent, so clients that send nothing lock no one out.
inline constexpr int64_t kOpeningBytes = 64 * kKiB;

// Each has the name of its flag. docs/limits.md describes them.
struct Limits {
  // Gives each limit that is 0 its default, for a process that may use `memory` bytes.
  void SetDefaults(int64_t memory) {
    // The last quarter is for the program, its caches and its threads.
    if (memory_budget == 0) memory_budget = memory / 2;
    if (message_memory == 0) message_memory = std::max(memory / 4, 2 * max_message_size);
    if (max_message_size == 0) max_message_size = std::min(message_memory / 2, 64 * kMiB);
    // As a rule its pages are charged to the clients, so it takes no share of its own.
    if (max_shared_memory == 0) max_shared_memory = memory / 4;
    if (max_calls == 0) {
      const int64_t wanted = std::max(32 * threads, 128);
      max_calls =
          static_cast<int>(std::clamp<int64_t>(message_memory / kBytesInTransit, 1, wanted));
    }
  }

  int threads = 1;
  int64_t memory_budget = 2 * kGiB;
  int64_t message_memory = kGiB;
  int64_t max_message_size = 64 * kMiB;
  int max_calls = 128;
  int64_t max_work = 100'000'000'000;
  int max_shared_regions = 512;  // 0 if shared memory is not offered.
  int64_t max_shared_memory = kGiB;
};

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_CONFIG_LIMITS_H_
