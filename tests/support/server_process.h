#ifndef ADAPTPOOL_TESTS_SUPPORT_SERVER_PROCESS_H_
#define ADAPTPOOL_TESTS_SUPPORT_SERVER_PROCESS_H_

#include <sys/types.h>

#include <csignal>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace adaptpool::test {

// The real adaptpool-server, ready when the constructor returns and killed by the destructor. It
// listens on a free loopback port unless `flags` has "--listen", and sees no ADAPTPOOL_* variable.
// Throws std::runtime_error, with the server's log, if it does not start.
class ServerProcess {
 public:
  explicit ServerProcess(std::vector<std::string> flags = {});
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  // Of the first listener, with its real port.
  const std::string& address() const { return address_; }
  pid_t pid() const { return pid_; }

  // Everything that the server has printed so far.
  std::string Log() const;

  // Signals the server if it still runs, waits for it, and returns its status as a shell would.
  int Stop(int signal = SIGTERM);

 private:
  void Reap(int wait_options);

  std::FILE* log_;
  pid_t pid_ = -1;
  std::optional<int> exit_status_;
  std::string address_;
};

}  // namespace adaptpool::test

#endif  // ADAPTPOOL_TESTS_SUPPORT_SERVER_PROCESS_H_
