// Drives a stream's state machine with any sequence of headers, chunks, raw bytes, cancellations
// and ends. A stream succeeds exactly if it was well formed, then gives the bytes that Pool gives,
// and in every case leaves the budget at zero.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "adaptpool/pool.h"
#include "adaptpool/result_fields.h"
#include "proto/codec/request.h"
#include "proto/codec/response.h"
#include "server/rpc/stream_protocol.h"
#include "tests/fuzz/fuzzed_jobs.h"

namespace adaptpool::server {
namespace {

using Bytes = std::vector<std::byte>;

Bytes Flatten(const wire::Fragments& fragments) {
  Bytes bytes(fragments.size());
  if (!bytes.empty()) fragments.CopyTo(bytes.data());
  return bytes;
}

Bytes SomeMessage(FuzzedDataProvider& fuzz, int64_t bytes_missing) {
  switch (fuzz.ConsumeIntegralInRange(0, 3)) {
    case 0:
      return fuzz.ConsumeBytes<std::byte>(fuzz.ConsumeIntegralInRange(0, 255));
    case 1: {
      const TensorInfo input = SomeInput(fuzz);
      const std::vector<Spec> specs = SomeSpecs(fuzz, input);
      const wire::RequestView header = {.input = &input, .specs = specs};
      return Flatten(wire::Message(wire::EncodeStreamRequestHeader(header)).bytes());
    }
    default: {
      const int64_t enough = std::min<int64_t>(bytes_missing, 1 << 18);
      Bytes chunk(fuzz.ConsumeBool() ? enough
                                     : fuzz.ConsumeIntegralInRange<int64_t>(0, enough + 1));
      auto state = fuzz.ConsumeIntegral<uint32_t>();
      for (std::byte& byte : chunk) byte = std::byte((state = state * 1664525 + 1013904223) >> 24);
      return Flatten(wire::Message(wire::EncodeStreamRequestChunk(chunk, nullptr)).bytes());
    }
  }
}

// What the client has sent, kept by the protocol's rules and not by the job's.
struct Transcript {
  void Add(const wire::Fragments& message) {
    absl::StatusOr<wire::StreamRequest> part = wire::DecodeStreamRequest(message);
    if (!part.ok() || part->header.has_value() == header.has_value()) {
      well_formed = false;
    } else if (part->header) {
      header.emplace(*std::move(part->header));
    } else {
      const Bytes chunk = Flatten(part->chunk);
      input.insert(input.end(), chunk.begin(), chunk.end());
    }
  }

  int64_t bytes_missing() const {
    return header ? ByteSize(header->input.info).value() - std::ssize(input) : 0;
  }

  bool well_formed = true;
  std::optional<wire::Request> header;
  Bytes input;
};

void CheckReply(StreamProtocol& stream, const Transcript& sent) {
  const std::vector<Result> results =
      Pool({sent.header->input.info, sent.input}, sent.header->specs).value();
  Bytes expected;
  const auto expect = [&](const Buffer& data) {
    expected.insert(expected.end(), data.span().begin(), data.span().end());
  };
  for (const Result& result : results) {
    for (const Tensor* tensor : TensorsOf(result)) expect(tensor->data);
  }

  Bytes received;
  int messages = 0;
  while (const std::optional<grpc::ByteBuffer> reply = stream.NextReply()) {
    const wire::Message message(*reply);
    const wire::StreamResponse part = wire::DecodeStreamResponse(message.bytes()).value();
    Require(part.header.has_value() == (messages++ == 0));
    const Bytes chunk = Flatten(part.chunk);
    received.insert(received.end(), chunk.begin(), chunk.end());
  }
  Require(messages > 0 && received == expected);
}

void FuzzStream(FuzzedDataProvider& fuzz) {
  Admission admission({.memory_budget = 2 * kMiB, .max_work = 1 << 21});
  CancellationToken cancellation;
  StreamProtocol stream(admission, {.cancellation = &cancellation}, absl::OkStatus);
  Transcript sent;
  absl::Status status;

  for (int step = 0; step < 64 && fuzz.ConsumeBool(); ++step) {
    if (fuzz.ConsumeIntegral<uint8_t>() == 255) cancellation.Cancel();
    const Bytes bytes = SomeMessage(fuzz, status.ok() ? sent.bytes_missing() : 0);
    const size_t cut = fuzz.ConsumeIntegralInRange<size_t>(0, bytes.size());
    wire::Fragments message(std::span(bytes).first(cut));
    message.Append(std::span(bytes).subspan(cut));

    sent.Add(message);
    if (sent.header && sent.header->file) return;  // Reading it is left to the call.
    Require(stream.job() == nullptr || stream.job()->WorkOfStep(std::ssize(message)) >= 0);
    const absl::Status earlier = std::exchange(status, stream.Receive(message));
    Require(earlier.ok() || status == earlier);
    Require(status.ok() ? sent.well_formed : admission.usage().bytes() == 0);
    Require(!stream.NextReply());
  }

  status = stream.EndInput();
  const bool complete = sent.well_formed && sent.header && sent.bytes_missing() == 0;
  if (status.ok()) {
    Require(complete);
    CheckReply(stream, sent);
  } else if (absl::IsInvalidArgument(status)) {
    Require(!complete || !CreatePlans(sent.header->input.info, sent.header->specs).ok());
  } else {
    Require(absl::IsResourceExhausted(status) || status == cancellation.status());
  }
  Require(!stream.NextReply() && admission.usage().bytes() == 0);
}

}  // namespace
}  // namespace adaptpool::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider fuzz(data, size);
  adaptpool::server::FuzzStream(fuzz);
  return 0;
}
