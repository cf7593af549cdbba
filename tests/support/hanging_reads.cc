// Preloaded into a server, to stand for a mount that hangs. While there is a file PATH.hang, a read
// of PATH that goes past the offset written in it waits, and adds a dot to it when it starts to.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" ssize_t pread(int descriptor, void* out, size_t count, off_t offset) {
  char link[64];
  char marker[4096] = "";
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  if (readlink(link, marker, sizeof marker - 8) > 0) std::strcat(marker, ".hang");
  if (const int file = open(marker, O_RDWR | O_APPEND); file >= 0) {
    char text[32] = "";
    const bool hangs = read(file, text, sizeof text - 1) > 0 &&
                       offset + static_cast<off_t>(count) > std::atoll(text) &&
                       write(file, ".", 1) == 1;
    close(file);
    while (hangs && access(marker, F_OK) == 0) usleep(2000);
  }
  return syscall(SYS_pread64, descriptor, out, count, offset);
}
