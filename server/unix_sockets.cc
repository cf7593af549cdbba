#include "server/unix_sockets.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <system_error>

#include "absl/strings/numbers.h"
#include "server/log.h"

namespace adaptpool::server {
namespace {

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

void CloseBlockedUnixSockets() {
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
    if (IsAcceptedUnixSocket(socket.fd) && poll(&socket, 1, 250) == 0) {
      shutdown(socket.fd, SHUT_RDWR);
      Log(LogLevel::kWarning, "closed a Unix connection whose client has stopped reading");
    }
    close(socket.fd);
  }
}

}  // namespace adaptpool::server
