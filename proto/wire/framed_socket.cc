#include "proto/wire/framed_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <string>

#include "adaptpool/status_macros.h"

namespace adaptpool::wire {
namespace {

// The arguments of sendmsg or recvmsg: one run of bytes, and room for one descriptor. The kernel
// closes those that do not fit.
struct Transfer {
  explicit Transfer(std::span<std::byte> bytes) : data{bytes.data(), bytes.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  iovec data;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {};
};

absl::Status ConnectionEndedError() { return absl::UnavailableError("the connection has ended"); }

}  // namespace

absl::Status FramedSocket::Send(std::string_view message, Deadline deadline, int descriptor) {
  const auto length = static_cast<uint32_t>(message.size());
  std::string frame(reinterpret_cast<const char*>(&length), sizeof length);
  frame += message;
  for (std::span rest = std::as_writable_bytes(std::span(frame)); !rest.empty();) {
    Transfer transfer(rest);
    if (descriptor >= 0 && rest.size() == frame.size()) {
      cmsghdr* const rights = CMSG_FIRSTHDR(&transfer.header);
      rights->cmsg_len = CMSG_LEN(sizeof descriptor);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    } else {
      transfer.header.msg_controllen = 0;
    }
    const ssize_t sent = sendmsg(socket_.get(), &transfer.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      rest = rest.subspan(sent);
    } else {
      ADAPTPOOL_RETURN_IF_ERROR(errno == EAGAIN ? Await(POLLOUT, deadline)
                                                : ConnectionEndedError());
    }
  }
  return absl::OkStatus();
}

absl::Status FramedSocket::AwaitMessage(Deadline deadline) const { return Await(POLLIN, deadline); }

absl::StatusOr<int64_t> FramedSocket::ReceiveLength(Deadline deadline) {
  uint32_t length[] = {0};
  ADAPTPOOL_RETURN_IF_ERROR(Receive(std::as_writable_bytes(std::span(length)), deadline));
  return length[0];
}

absl::Status FramedSocket::Receive(std::span<std::byte> bytes, Deadline deadline) {
  while (!bytes.empty()) {
    Transfer transfer(bytes);
    const ssize_t got = recvmsg(socket_.get(), &transfer.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (got <= 0) {
      ADAPTPOOL_RETURN_IF_ERROR(got < 0 && errno == EAGAIN ? AwaitMessage(deadline)
                                                           : ConnectionEndedError());
      continue;
    }
    bytes = bytes.subspan(got);
    const cmsghdr* const rights = CMSG_FIRSTHDR(&transfer.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
        rights->cmsg_len == CMSG_LEN(sizeof(int))) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
      received_ = Descriptor(descriptor);
    }
  }
  return absl::OkStatus();
}

bool FramedSocket::PeerHasLeft() const {
  pollfd entry = {.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&entry, 1, 0) > 0;
}

void FramedSocket::Shutdown() const { shutdown(socket_.get(), SHUT_RDWR); }

absl::Status FramedSocket::Await(int16_t event, Deadline deadline) const {
  pollfd entry = {.fd = socket_.get(), .events = event};
  for (int ready = 0; ready <= 0;) {
    const int64_t left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now()).count();
    if (left <= 0) return absl::DeadlineExceededError("the deadline passed");
    ready = poll(&entry, 1, left > INT_MAX ? -1 : static_cast<int>(left));
    if (ready < 0 && errno != EINTR) return ConnectionEndedError();
  }
  return absl::OkStatus();
}

}  // namespace adaptpool::wire
