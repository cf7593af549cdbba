#include "server/process.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "adaptpool/buffer.h"

namespace adaptpool::server {
namespace {

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

// Receiving into pages fresh from the system takes longer than the socket and the pooling together,
// so some freed memory is kept: this much for outputs, and as much again for gRPC's slices.
void KeepMemoryForReuse(const Limits& limits) {
  const int64_t kept = std::min(limits.memory_budget / 4, 80 * kMiB);
  Buffer::SetCacheLimit(kept);
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 8 * kMiB);
  // gRPC reads on any of its threads. With an arena for each, each would keep its own pages.
  const int arenas = std::max(1, limits.threads / 8);
  mallopt(M_ARENA_MAX, arenas);
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(std::max(kept / arenas, 8 * kMiB)));
#endif
}

// The usual soft limit of 1024 is below what --max-connections needs.
void RaiseDescriptorLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void PrepareProcess(const Limits& limits) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A log reader that goes away must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  KeepMemoryForReuse(limits);
  RaiseDescriptorLimit();
}

void AwaitStopSignal() {
  const sigset_t signals = StopSignals();
  int received = 0;
  sigwait(&signals, &received);
}

bool TakeInterrupt() {
  const sigset_t signals = StopSignals();
  const timespec no_wait = {};
  return sigtimedwait(&signals, nullptr, &no_wait) == SIGINT;
}

}  // namespace adaptpool::server
