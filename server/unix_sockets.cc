#include "server/unix_sockets.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "server/log.h"

namespace adaptpool::server {
namespace {

// Sweeps that are further apart than the longest gap are not in a row.
constexpr std::chrono::milliseconds kShortestSweepGap(500);
constexpr std::chrono::seconds kLongestSweepGap(5);

// Of the connected sockets, only an accepted one has a path: its listener's.
bool IsAcceptedUnixSocket(int fd) {
  sockaddr_un name = {};
  socklen_t size = sizeof name;
  if (getpeername(fd, reinterpret_cast<sockaddr*>(&name), &size) != 0) return false;
  name = {};
  size = sizeof name;
  return getsockname(fd, reinterpret_cast<sockaddr*>(&name), &size) == 0 &&
         name.sun_family == AF_UNIX && name.sun_path[0] != '\0';
}

}  // namespace

void UnixSocketSweeper::Sweep(Clock::time_point now) {
  if (now < last_sweep_end_ + kShortestSweepGap) return;
  if (now > last_sweep_end_ + kLongestSweepGap) sweeps_blocked_.clear();
  std::map<ino_t, int> earlier = std::exchange(sweeps_blocked_, {});
  const Clock::time_point start = Clock::now();

  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    int number = 0;
    if (!absl::SimpleAtoi(entry->path().filename().string(), &number) || number <= STDERR_FILENO) {
      continue;
    }
    // A copy, since gRPC may close the original and reuse its number meanwhile.
    pollfd socket = {.fd = fcntl(number, F_DUPFD_CLOEXEC, 0), .events = POLLOUT};
    if (socket.fd < 0) continue;
    struct stat file = {};
    if (IsAcceptedUnixSocket(socket.fd) && fstat(socket.fd, &file) == 0 &&
        poll(&socket, 1, 250) == 0) {
      const int sweeps = earlier[file.st_ino] + 1;
      sweeps_blocked_[file.st_ino] = sweeps;
      if (sweeps >= kSweepsToClose) {
        shutdown(socket.fd, SHUT_RDWR);
        Log(LogLevel::kWarning, "closed a Unix connection whose client has stopped reading");
      }
    }
    close(socket.fd);
  }
  last_sweep_end_ = now + (Clock::now() - start);
}

}  // namespace adaptpool::server
