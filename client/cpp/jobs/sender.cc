#include "client/cpp/jobs/sender.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "adaptpool/buffer.h"
#include "adaptpool/status_macros.h"
#include "adaptpool/stream.h"
#include "client/cpp/jobs/memory_sender.h"
#include "client/cpp/jobs/receiver.h"
#include "client/cpp/transport/borrowed_input.h"
#include "client/cpp/transport/rpc.h"
#include "proto/codec/limits.h"
#include "proto/codec/response.h"

namespace adaptpool::client {
namespace {

// A chunk's tag and length.
constexpr int64_t kChunkFramingBytes = 6;

// Input bytes, and what keeps them alive while gRPC sends them.
struct Piece {
  std::span<const std::byte> bytes;
  wire::Owner owner;
};

// Names what makes a spec too long for a message, if that is its mask, its weights or its spans.
absl::Status BlameField(const Spec& spec, int64_t max_message_size) {
  size_t span_bytes = 0;
  for (const std::vector<Window>& spans : spec.spans) span_bytes += std::span(spans).size_bytes();
  using Field = std::tuple<size_t, std::string_view, std::string_view>;
  const auto [bytes, subject, advice] =
      std::max<Field>({{spec.mask ? spec.mask->tensor.data.size() : 0, "mask has ",
                        "mark the cells in the input and use ignore"},
                       {spec.weights ? spec.weights->tensor.data.size() : 0, "weights have ",
                        "give them a length of 1 on each axis along which they do not vary"},
                       {span_bytes, "spans have ", "share them among several specs"}});
  if (bytes == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      std::string(subject), bytes,
      " bytes that must travel in one message, but the server's --max-message-size is ",
      max_message_size, "; raise it, or ", std::string(advice)));
}

class JobSender {
 public:
  JobSender(const Session& session, const Job& job) : session_(session), job_(job) {}

  absl::StatusOr<std::vector<Result>> Send() && {
    ADAPTPOOL_RETURN_IF_ERROR(SendPart(job_.whole));
    return std::move(results_);
  }

 private:
  absl::Status SendPart(const JobPart& part) {
    while (true) {
      ADAPTPOOL_ASSIGN_OR_RETURN(const ServerLimits limits, session_.limits.Get(session_.bounds));
      const CallSize size = CallSize::Of(job_, part);
      // A job above the work limit goes whole, for the server to refuse: parts would evade it.
      if (job_.file == nullptr &&
          (!size.FitsStream(limits) || std::ssize(part.specs) > wire::kMaxSpecs) &&
          TotalCost(part.plans).work <= limits.max_work) {
        ADAPTPOOL_ASSIGN_OR_RETURN(const std::vector<JobPart> halves, Halve(part));
        for (const JobPart& half : halves) ADAPTPOOL_RETURN_IF_ERROR(SendPart(half));
        if (!halves.empty()) return absl::OkStatus();
      }

      if (size.header.bytes > limits.max_message_size &&
          TotalCost(part.plans).work <= limits.max_work) {
        ADAPTPOOL_RETURN_IF_ERROR(BlameField(part.specs.front(), limits.max_message_size));
      }

      // A file's outputs may have any size.
      const bool unary = job_.file == nullptr && size.FitsUnary(limits, session_.options);
      absl::Status status = session_.connection.Retry(session_.bounds, [&](const Channel& channel) {
        const absl::Status sent =
            unary ? SendUnary(channel, part) : SendStream(channel, part, limits);
        // Whatever its code, a source's error says nothing about the server, and is not retried.
        return source_status_.ok() ? sent : absl::OkStatus();
      });
      ADAPTPOOL_RETURN_IF_ERROR(source_status_);
      if (!absl::IsResourceExhausted(status) || !session_.limits.Tighten(session_.bounds, limits)) {
        return status;
      }
    }
  }

  absl::Status SendUnary(const Channel& channel, const JobPart& part) {
    const BorrowedInput borrowed;
    ADAPTPOOL_ASSIGN_OR_RETURN(Piece input,
                               ReadInput(part.input_offset, part.input_bytes, borrowed));
    ADAPTPOOL_ASSIGN_OR_RETURN(
        const wire::Message reply,
        CallUnary(channel, session_.bounds, kPoolMethod,
                  wire::EncodeRequest({&part.input(), input.bytes, part.specs, job_.name},
                                      std::move(input.owner))));
    ADAPTPOOL_ASSIGN_OR_RETURN(const wire::Response response, wire::DecodeResponse(reply.bytes()));
    return Receiver::ReceiveWhole(job_.whole, part, response, results_);
  }

  absl::Status SendStream(const Channel& channel, const JobPart& part, const ServerLimits& limits) {
    const int64_t chunk_bytes = std::clamp<int64_t>(limits.max_message_size - kChunkFramingBytes, 1,
                                                    session_.options.chunk_bytes);
    const BorrowedInput borrowed;
    StreamRpc rpc(channel, session_.bounds, kPoolStreamMethod);
    bool open = rpc.Write(wire::EncodeStreamRequestHeader(job_.Header(part)));
    for (int64_t sent = 0; open && sent < part.input_bytes; sent += chunk_bytes) {
      ADAPTPOOL_ASSIGN_OR_RETURN(
          Piece chunk, ReadInput(part.input_offset + sent,
                                 std::min(chunk_bytes, part.input_bytes - sent), borrowed));
      open = rpc.Write(wire::EncodeStreamRequestChunk(chunk.bytes, std::move(chunk.owner)));
    }
    if (open) rpc.CloseWrites();
    return ReceiveStream(rpc, part);
  }

  absl::Status ReceiveStream(StreamRpc& rpc, const JobPart& part) {
    std::optional<Receiver> receiver;
    while (const std::optional<wire::Message> message = rpc.Read()) {
      ADAPTPOOL_ASSIGN_OR_RETURN(const wire::StreamResponse response,
                                 wire::DecodeStreamResponse(message->bytes()));
      if (response.header.has_value() == receiver.has_value()) {
        return absl::InternalError("the server's reply does not start with one header");
      }
      if (response.header) {
        ADAPTPOOL_ASSIGN_OR_RETURN(receiver,
                                   Receiver::Create(job_.whole, part, *response.header, results_));
      } else {
        ADAPTPOOL_RETURN_IF_ERROR(receiver->Append(response.chunk));
      }
    }
    ADAPTPOOL_RETURN_IF_ERROR(rpc.Finish());
    return receiver ? receiver->Finish() : absl::InternalError("the server's reply is empty");
  }

  absl::StatusOr<Piece> ReadInput(int64_t offset, int64_t size, const BorrowedInput& borrowed) {
    if (size == 0) return Piece();
    if (job_.source == nullptr) return Piece{job_.data.subspan(offset, size), borrowed.owner()};

    ADAPTPOOL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size));
    source_status_ = job_.source->read(offset, buffer.span());
    ADAPTPOOL_RETURN_IF_ERROR(source_status_);
    auto owner = std::make_shared<const Buffer>(std::move(buffer));
    return Piece{owner->span(), owner};
  }

  const Session& session_;
  const Job& job_;
  std::vector<Result> results_;
  absl::Status source_status_;
};

}  // namespace

absl::StatusOr<Job> MakeJob(const TensorView& input, std::span<const Spec> specs,
                            std::string_view name) {
  ADAPTPOOL_RETURN_IF_ERROR(CheckByteSize(input.info, input.data.size()));
  ADAPTPOOL_ASSIGN_OR_RETURN(JobPart whole,
                             JobPart::Create(input.info, {specs.begin(), specs.end()}));
  return Job{.whole = std::move(whole), .data = input.data, .name = name};
}

absl::StatusOr<Job> MakeJob(const File& input, std::span<const Spec> specs, std::string_view name) {
  if (!wire::IsValidName(input.name) || !wire::IsValidName(input.member)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a file's name and its member must be UTF-8, of at most ", wire::kMaxNameBytes, " bytes"));
  }
  // On the wire an empty list is an absent one, so the server could not refuse it.
  if (std::ranges::any_of(specs,
                          [](const Spec& spec) { return spec.lengths && spec.lengths->empty(); })) {
    return absl::InvalidArgumentError(
        "lengths is empty, but needs an entry for each item of axis 0");
  }
  return Job{.whole = {.specs = {specs.begin(), specs.end()}}, .file = &input, .name = name};
}

CallSize CallSize::Of(const Job& job, const JobPart& part) {
  return {.header = wire::MeasureRequest(job.Header(part)),
          .input_bytes = part.input_bytes,
          .output_bytes = TotalCost(part.plans).output_bytes,
          .working_bytes = Stream::WorkingBytes(part.plans)};
}

CallSize& CallSize::operator+=(const CallSize& other) {
  header.bytes += other.header.bytes;
  header.list_entries += other.header.list_entries;
  input_bytes += other.input_bytes;
  output_bytes += other.output_bytes;
  working_bytes = std::max(working_bytes, other.working_bytes);
  return *this;
}

bool CallSize::FitsStream(const ServerLimits& limits) const {
  // A job that needs most of the budget is only admitted while the server has nothing else to do.
  return output_bytes <= limits.memory_budget / 2 &&
         working_bytes - wire::kWorkingOverrunBytes <= limits.memory_budget - output_bytes &&
         header.bytes <= limits.max_message_size && header.list_entries <= wire::kMaxListEntries;
}

bool CallSize::FitsUnary(const ServerLimits& limits, const ClientOptions& options) const {
  return FitsStream(limits) && input_bytes <= limits.max_message_size - header.bytes &&
         std::max(input_bytes, output_bytes) <=
             std::min(options.stream_above_bytes, wire::kMaxReplyBytes);
}

absl::StatusOr<std::vector<Result>> SendJob(const Session& session, const Job& job) {
  if (std::optional<BatchOutcome> outcome = SendThroughMemory(session, job)) {
    return *std::move(outcome);
  }
  return JobSender(session, job).Send();
}

}  // namespace adaptpool::client
