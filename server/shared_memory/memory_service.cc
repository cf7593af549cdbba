#include "server/shared_memory/memory_service.h"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"
#include "proto/wire/framed_socket.h"
#include "server/shared_memory/memory_protocol.h"
#include "server/telemetry/log.h"

namespace adaptpool::server {
namespace {

using Deadline = wire::FramedSocket::Deadline;

// Every connection may hold a message of this size outside the budget, so that a full budget does
// not keep the jobs that fill it from their pieces.
constexpr int64_t kUnreservedMessageBytes = 4 * kKiB;

constexpr std::chrono::seconds kIdleAfter(2);

absl::StatusOr<MemoryMessage> MakeRoomFor(int64_t length, Admission& admission) {
  ADAPTPOOL_RETURN_IF_ERROR(admission.CheckMessageSize(length));
  MemoryMessage message;
  if (length > kUnreservedMessageBytes) {
    ADAPTPOOL_ASSIGN_OR_RETURN(message.reservation, admission.Reserve(length));
  }
  ADAPTPOOL_ASSIGN_OR_RETURN(message.bytes, Buffer::Allocate(length));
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
    try {
      std::thread(Run, std::move(connection)).detach();
    } catch (const std::system_error& error) {
      Log(LogLevel::kWarning,
          absl::StrCat("closed a connection for shared memory, having no thread: ", error.what()));
    }
  }

 private:
  MemoryPeer WatchingSocket(MemoryPeer peer) const {
    peer.has_left = [this] { return socket_.PeerHasLeft(); };
    return peer;
  }

  static void Run(std::unique_ptr<MemoryConnection> self) {
    pthread_setname_np(pthread_self(), "adaptpool-shm");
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
    absl::StatusOr<MemoryMessage> message = MakeRoomFor(length, admission_);
    // A blocking client reads its refusal only once it has sent all of the request.
    ADAPTPOOL_RETURN_IF_ERROR(message.ok() ? socket_.Receive(message->bytes.span(), deadline)
                                           : SkipBytes(socket_, length, deadline));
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
};

}  // namespace

void MemoryService::Serve(int fd, const std::string& peer) {
  MemoryConnection::Start(std::make_unique<MemoryConnection>(
      fd, MemoryPeer{backend_, regions_, stall_timeout_, peer}, unanswered_));
}

}  // namespace adaptpool::server
