#include "client/cpp/jobs/memory_sender.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "adaptpool/result_fields.h"
#include "adaptpool/status_macros.h"
#include "client/cpp/jobs/receiver.h"

namespace adaptpool::client {
namespace {

// An input that is not in a region is copied through this many slots, while the server pools those
// that are full. Together they stay in the last-level cache.
constexpr int64_t kSlots = 4;
constexpr int64_t kSlotBytes = int64_t{1} << 20;

// Outputs are copied out of a region that is kept for the next job. Larger ones would take twice
// their memory, and for long.
constexpr int64_t kMaxSharedOutputBytes = int64_t{60} << 20;

int64_t Padded(int64_t bytes) { return (bytes + 63) / 64 * 64; }

// Of the results' tensors, in their order.
std::vector<int64_t> TensorSizes(std::span<const Plan> plans) {
  std::vector<int64_t> sizes;
  for (const Plan& plan : plans) {
    for (const PlannedTensor& tensor : TensorsOf(plan)) sizes.push_back(tensor.bytes());
  }
  return sizes;
}

// The server pools whole items where they lie, and has to copy one that a piece cuts.
int64_t PieceBytes(const Plan& plan) {
  TensorInfo item = plan.input();
  item.shape.erase(item.shape.begin(), item.shape.begin() + plan.first_axis());
  const int64_t item_bytes = ByteSize(item).value_or(0);
  return item_bytes > 0 && item_bytes <= kSlotBytes ? kSlotBytes - kSlotBytes % item_bytes
                                                    : kSlotBytes;
}

class MemorySender {
 public:
  MemorySender(const Session& session, const Job& job) : session_(session), job_(job) {}

  BatchOutcome Send() {
    SharedMemory& memory = session_.shared_memory;
    std::shared_ptr<SharedRegion> own = job_.data.empty() ? nullptr : memory.Find(job_.data);
    const std::vector<int64_t> sizes = TensorSizes(job_.whole.plans);
    int64_t output_bytes = 0;
    for (const int64_t size : sizes) output_bytes += Padded(size);
    // A region that the server has no room for is copied like any other memory.
    if (own && !memory.Attach(*own, session_.bounds).ok()) own.reset();
    const int64_t slot_bytes = own ? 0 : std::min(job_.whole.input_bytes, kSlots * kSlotBytes);

    ADAPTPOOL_ASSIGN_OR_RETURN(MemoryChannel channel,
                               memory.Take(output_bytes + slot_bytes, session_.bounds));
    const std::span<std::byte> outputs = channel.region->bytes().first(output_bytes);
    header_outputs_ = channel.region->NameOf(outputs);
    ADAPTPOOL_ASSIGN_OR_RETURN(
        const wire::MemoryResponse last,
        own ? SendInPlace(channel, own->NameOf(job_.data))
            : SendInPieces(channel, channel.region->bytes().subspan(output_bytes, slot_bytes)));
    if (!last.response) return absl::InternalError("the server's reply has no results");

    std::vector<Result> results;
    ADAPTPOOL_ASSIGN_OR_RETURN(Receiver receiver,
                               Receiver::Create(job_.whole, job_.whole, *last.response, results));
    for (int64_t offset = 0; const int64_t size : sizes) {
      ADAPTPOOL_RETURN_IF_ERROR(receiver.Append(wire::Fragments(outputs.subspan(offset, size))));
      offset += Padded(size);
    }
    memory.GiveBack(std::move(channel));
    return results;
  }

  const absl::Status& source_status() const { return source_status_; }

 private:
  absl::Status SendHeader(MemoryChannel& channel, const wire::SharedBytes& input) const {
    const wire::RequestView header = job_.Header(job_.whole);
    return channel.connection.Send(wire::EncodeMemoryHeader(header, header_outputs_, input),
                                   session_.bounds);
  }

  absl::StatusOr<wire::MemoryResponse> SendInPlace(MemoryChannel& channel,
                                                   const wire::SharedBytes& input) const {
    ADAPTPOOL_RETURN_IF_ERROR(SendHeader(channel, input));
    return channel.connection.Receive(session_.bounds);
  }

  absl::StatusOr<wire::MemoryResponse> SendInPieces(MemoryChannel& channel,
                                                    std::span<std::byte> slots) {
    const int64_t total = job_.whole.input_bytes;
    const int64_t piece_bytes = PieceBytes(job_.whole.plans.front());
    const int64_t pieces = std::max<int64_t>((total + piece_bytes - 1) / piece_bytes, 1);
    wire::MemoryResponse response;
    for (int64_t sent = 0, answered = 0; answered < pieces; ++answered) {
      for (; sent < std::min(pieces, answered + kSlots); ++sent) {
        const int64_t offset = sent * piece_bytes;
        const std::span<std::byte> slot =
            slots.subspan(sent % kSlots * piece_bytes, std::min(piece_bytes, total - offset));
        ADAPTPOOL_RETURN_IF_ERROR(ReadInput(offset, slot));
        const wire::SharedBytes piece = channel.region->NameOf(slot);
        ADAPTPOOL_RETURN_IF_ERROR(
            sent == 0 ? SendHeader(channel, piece)
                      : channel.connection.Send(wire::EncodeMemoryPiece(piece), session_.bounds));
      }
      ADAPTPOOL_ASSIGN_OR_RETURN(response, channel.connection.Receive(session_.bounds));
    }
    return response;
  }

  absl::Status ReadInput(int64_t offset, std::span<std::byte> slot) {
    if (slot.empty()) return absl::OkStatus();
    if (job_.source != nullptr) return source_status_ = job_.source->read(offset, slot);
    std::memcpy(slot.data(), &job_.data[offset], slot.size());
    return absl::OkStatus();
  }

  const Session& session_;
  const Job& job_;
  wire::SharedBytes header_outputs_;
  absl::Status source_status_;
};

}  // namespace

std::optional<BatchOutcome> SendThroughMemory(const Session& session, const Job& job) {
  if (job.file != nullptr || !session.shared_memory.is_worth_trying()) return std::nullopt;
  const absl::StatusOr<ServerLimits> limits = session.limits.Get(session.bounds);
  if (!limits.ok()) return BatchOutcome(limits.status());
  const CallSize size = CallSize::Of(job, job.whole);
  if (size.output_bytes > kMaxSharedOutputBytes || !size.FitsStream(*limits)) return std::nullopt;

  MemorySender sender(session, job);
  BatchOutcome outcome = sender.Send();
  if (outcome.ok()) return outcome;
  // Whatever its code, a source's error says nothing about the server.
  if (!sender.source_status().ok()) return BatchOutcome(sender.source_status());
  return std::nullopt;
}

}  // namespace adaptpool::client
