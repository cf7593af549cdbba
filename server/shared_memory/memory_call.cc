#include "server/shared_memory/memory_call.h"

#include "adaptpool/status_macros.h"
#include "proto/codec/response.h"

namespace adaptpool::server {
namespace {

// A look is a system call.
constexpr std::chrono::milliseconds kBetweenLooks(1);

}  // namespace

MemoryCall::MemoryCall(const MemoryPeer& peer)
    : Call(Method::kSharedMemory, peer.backend, Clock::time_point::max()),
      peer_(peer),
      stall_timer_(peer.stall_timeout),
      next_look_(Clock::now() + kBetweenLooks),
      job_(admission(), {this, run_options().cancellation}) {
  record().peer = peer.name;
}

absl::StatusOr<std::string> MemoryCall::Start(const wire::MemoryRequest& request,
                                              int64_t message_bytes) {
  const SizeClass planning = SizeClassOf(message_bytes);
  const wire::Request& header = *request.header;
  ADAPTPOOL_ASSIGN_OR_RETURN(outputs_, peer_.regions.Find(request.outputs, "outputs"));
  ADAPTPOOL_ASSIGN_OR_RETURN(const SharedSpan input, FindInput(request.input));
  const std::span<const std::byte> pieces[] = {input.bytes};
  ADAPTPOOL_RETURN_IF_ERROR(
      RunHere(planning, [&] { return job_.Add(header.input.info, header.specs, pieces); }));
  if (const int64_t needed = job_.padded_output_bytes(); needed > std::ssize(outputs_.bytes)) {
    LeaveNoRecord();
    return wire::EncodeMemoryResponse({.needed_output_bytes = needed});
  }
  job_.WriteTo(outputs_.bytes);

  ADAPTPOOL_ASSIGN_OR_RETURN(const int64_t input_bytes, ByteSize(header.input.info));
  if (std::ssize(input.bytes) != input_bytes) {
    ADAPTPOOL_RETURN_IF_ERROR(RunHere(
        planning, [&] { return job_.OpenStream(message_bytes, [this] { return Admit(); }); }));
    return Append(input);
  }
  record().received_bytes = input_bytes;
  ADAPTPOOL_RETURN_IF_ERROR(Admit());
  ADAPTPOOL_RETURN_IF_ERROR(job_.Reserve(0));
  ADAPTPOOL_RETURN_IF_ERROR(RunHere(SizeClassOf(job_.work()), [&] { return job_.Run(); }));
  return Respond();
}

absl::StatusOr<std::string> MemoryCall::Continue(const wire::SharedBytes& input) {
  ADAPTPOOL_ASSIGN_OR_RETURN(const SharedSpan piece, FindInput(input));
  stall_timer_.Stop(Clock::now(), std::ssize(piece.bytes));
  return Append(piece);
}

void MemoryCall::Yield() {
  peer_.backend.work_queues.Yield();
  const Clock::time_point now = Clock::now();
  if (now < next_look_.load()) return;
  next_look_ = now + kBetweenLooks;
  if (peer_.has_left()) Cancel();
}

absl::StatusOr<SharedSpan> MemoryCall::FindInput(const wire::SharedBytes& range) const {
  ADAPTPOOL_ASSIGN_OR_RETURN(SharedSpan input, peer_.regions.Find(range, "input"));
  if (input.Overlaps(outputs_)) return absl::InvalidArgumentError("input overlaps outputs");
  return input;
}

absl::StatusOr<std::string> MemoryCall::Append(const SharedSpan& piece) {
  const std::span<const std::byte> pieces[] = {piece.bytes};
  const int64_t size = std::ssize(piece.bytes);
  const bool is_last = (record().received_bytes += size) == job_.stream_bytes();
  const auto step = [&] {
    ADAPTPOOL_RETURN_IF_ERROR(job_.Append(pieces));
    return is_last ? job_.FinishStream() : absl::OkStatus();
  };
  ADAPTPOOL_RETURN_IF_ERROR(RunHere(SizeClassOf(job_.WorkOfStep(size)), step));
  if (is_last) return Respond();
  stall_timer_.SetReserved(job_.reserved_bytes());
  stall_timer_.Start(Clock::now());
  return std::string();
}

std::string MemoryCall::Respond() {
  record().sent_bytes = TotalCost(job_.plans(0)).output_bytes;
  return wire::EncodeMemoryResponse({.plans = job_.plans(0), .name = record().name});
}

}  // namespace adaptpool::server
