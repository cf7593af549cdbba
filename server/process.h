#ifndef ADAPTPOOL_SERVER_PROCESS_H_
#define ADAPTPOOL_SERVER_PROCESS_H_

#include "server/config/limits.h"

namespace adaptpool::server {

// Sets what is global to the process: signals, the allocator and the limit on descriptors. Call it
// before any thread starts.
void PrepareProcess(const Limits& limits);

// Waits for SIGTERM or SIGINT. They are received as PID 1 too, which ignores unhandled signals.
void AwaitStopSignal();

// Whether a SIGINT has come since the last look. A SIGTERM does not count: supervisors repeat it.
bool TakeInterrupt();

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_PROCESS_H_
