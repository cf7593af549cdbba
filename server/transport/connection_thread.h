#ifndef ADAPTPOOL_SERVER_TRANSPORT_CONNECTION_THREAD_H_
#define ADAPTPOOL_SERVER_TRANSPORT_CONNECTION_THREAD_H_

#include <pthread.h>

#include <system_error>
#include <thread>
#include <utility>

#include "server/telemetry/log.h"

namespace adaptpool::server {

// Runs `serve` on a new thread, which nothing waits for. `serve` owns its connection, so that the
// connection closes if there is no thread to be had.
template <typename Serve>
void StartConnectionThread(const char* name, Serve serve) {
  try {
    std::thread([name, serve = std::move(serve)]() mutable {
      pthread_setname_np(pthread_self(), name);
      serve();
    }).detach();
  } catch (const std::system_error& error) {
    Log(LogLevel::kWarning, "closed a connection for lack of a thread: " + error.code().message());
  }
}

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TRANSPORT_CONNECTION_THREAD_H_
