#include "server/shared_memory/memory_service.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "adaptpool/status_macros.h"
#include "proto/wire/framed_socket.h"
#include "server/shared_memory/memory_protocol.h"
#include "server/transport/connection_thread.h"

namespace adaptpool::server {
namespace {

using Deadline = wire::FramedSocket::Deadline;

constexpr std::chrono::seconds kIdleAfter(2);

// `opening` is the start of the message. One that is no longer than that stays outside the budget,
// so that a full budget does not keep the jobs that fill it from their pieces.
absl::StatusOr<MemoryMessage> MakeRoomFor(int64_t length, Buffer opening, Admission& admission) {
  ADAPTPOOL_RETURN_IF_ERROR(admission.CheckMessageSize(length));
  if (length == std::ssize(opening)) return MemoryMessage{{}, std::move(opening)};
  MemoryMessage message;
  ADAPTPOOL_ASSIGN_OR_RETURN(message.reservation, admission.Reserve(length));
  ADAPTPOOL_ASSIGN_OR_RETURN(message.bytes, Buffer::Allocate(length));
  std::ranges::copy(opening.span(), message.bytes.data());
  return message;
}

absl::Status SkipBytes(wire::FramedSocket& socket, int64_t count, Deadline deadline) {
  std::byte ignored[16 * kKiB];
  for (; count > 0; count -= std::ssize(ignored)) {
    ADAPTPOOL_RETURN_IF_ERROR(socket.Receive(
        std::span(ignored).first(std::min<int64_t>(count, std::ssize(ignored))), deadline));
  }
  return absl::OkStatus();
}

class MemoryConnection {
 public:
  MemoryConnection(int fd, MemoryPeer peer, std::atomic<int>& unanswered)
      : socket_(wire::Descriptor(fd)),
        unanswered_(unanswered),
        admission_(peer.backend.admission),
        stall_timeout_(peer.stall_timeout),
        protocol_(WatchingSocket(std::move(peer))) {}

  // Answers requests on a new thread, until the connection ends.
  static void Start(std::unique_ptr<MemoryConnection> connection) {
    StartConnectionThread("adaptpool-shm",
                          [self = std::move(connection)]() mutable { Run(std::move(self)); });
  }

  Listener::IsSilent is_silent() const {
    return [silent = silent_] { return silent->load(); };
  }

 private:
  MemoryPeer WatchingSocket(MemoryPeer peer) const {
    peer.has_left = [this] { return socket_.PeerHasLeft(); };
    return peer;
  }

  static void Run(std::unique_ptr<MemoryConnection> self) {
    absl::Status status;
    while ((status = self->AnswerNext()).ok()) {
      // The engine's scratch belongs to a thread, so an idle connection moves to a fresh one.
      const Deadline idle = Deadline::clock::now() + kIdleAfter;
      if (idle < self->protocol_.deadline() && !self->socket_.AwaitMessage(idle).ok()) {
        return Start(std::move(self));
      }
    }
    if (!absl::IsDeadlineExceeded(status)) return;
    self->protocol_.EndCall(absl::DeadlineExceededError(
        "the client stalled: it sent too little of its input within --stall-timeout, which is " +
        FormatDuration(self->stall_timeout_)));
  }

  // An error is the socket's.
  absl::Status AnswerNext() {
    ADAPTPOOL_RETURN_IF_ERROR(socket_.AwaitMessage(protocol_.deadline()));
    const Deadline deadline = Deadline::clock::now() + stall_timeout_;
    ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t length, socket_.ReceiveLength(deadline));
    const int64_t opening_bytes = std::min(length, kOpeningBytes);
    ADAPTPOOL_ASSIGN_OR_RETURN(Buffer opening, Buffer::Allocate(opening_bytes));
    ADAPTPOOL_RETURN_IF_ERROR(socket_.Receive(opening.span(), deadline));
    *silent_ = false;
    absl::StatusOr<MemoryMessage> message = MakeRoomFor(length, std::move(opening), admission_);
    // A blocking client reads its refusal only once it has sent all of the request.
    ADAPTPOOL_RETURN_IF_ERROR(
        message.ok() ? socket_.Receive(message->bytes.span().subspan(opening_bytes), deadline)
                     : SkipBytes(socket_, length - opening_bytes, deadline));
    wire::Descriptor descriptor = socket_.TakeDescriptor();
    if (message.ok()) message->descriptor = std::move(descriptor);
    ++unanswered_;
    const std::string response = protocol_.Answer(std::move(message));
    absl::Status sent = socket_.Send(response, Deadline::clock::now() + stall_timeout_);
    --unanswered_;
    return sent;
  }

  // First, so that it closes last: a client that sees the end knows that its job has stopped.
  wire::FramedSocket socket_;
  std::atomic<int>& unanswered_;
  Admission& admission_;
  const std::chrono::milliseconds stall_timeout_;
  MemoryProtocol protocol_;
  const std::shared_ptr<std::atomic<bool>> silent_ = std::make_shared<std::atomic<bool>>(true);
};

}  // namespace

Listener::IsSilent MemoryService::Serve(int fd, const std::string& peer) {
  auto connection = std::make_unique<MemoryConnection>(
      fd, MemoryPeer{backend_, regions_, stall_timeout_, peer}, unanswered_);
  Listener::IsSilent is_silent = connection->is_silent();
  MemoryConnection::Start(std::move(connection));
  return is_silent;
}

}  // namespace adaptpool::server
