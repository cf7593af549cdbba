// Drives a connection to PATH.memory with any sequence of attaches, jobs, pieces and raw bytes. A
// job that succeeds gives the bytes that Pool gives, and writes nowhere else. In every case the
// server holds nothing in the end.

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "adaptpool/pool.h"
#include "adaptpool/result_fields.h"
#include "proto/codec/request.h"
#include "proto/codec/response.h"
#include "server/shared_memory/memory_protocol.h"
#include "server/telemetry/log.h"
#include "tests/fuzz/fuzzed_jobs.h"

namespace adaptpool::server {
namespace {

constexpr int64_t kRegionBytes = 64 * kKiB;

wire::Descriptor MakeMemfd(int64_t size, int seals) {
  wire::Descriptor memfd(memfd_create("fuzz", MFD_ALLOW_SEALING));
  Require(ftruncate(memfd.get(), size) == 0 && fcntl(memfd.get(), F_ADD_SEALS, seals) == 0);
  return memfd;
}

class FuzzedClient {
 public:
  FuzzedClient(FuzzedDataProvider& fuzz, MemoryProtocol& protocol)
      : fuzz_(fuzz), protocol_(protocol) {
    std::vector<std::byte> bytes(kRegionBytes);
    auto state = fuzz.ConsumeIntegral<uint32_t>();
    for (std::byte& byte : bytes) byte = std::byte((state = state * 1664525 + 1013904223) >> 24);
    Require(pwrite(memfd_.get(), bytes.data(), kRegionBytes, 0) == kRegionBytes);
    token_ = Ask(wire::EncodeMemoryAttach(), wire::Descriptor(dup(memfd_.get()))).token;
    Require(!token_.empty());
  }

  void Step() {
    const std::string request = SomeRequest();
    wire::Descriptor descriptor;
    if (fuzz_.ConsumeBool()) {
      descriptor = MakeMemfd(fuzz_.ConsumeIntegralInRange<int64_t>(0, 4 * kRegionBytes),
                             fuzz_.ConsumeIntegralInRange(0, 15));
    }
    std::vector<std::byte> expected = ReadRegion();
    const wire::MemoryResponse response = Ask(request, std::move(descriptor));
    if (!response.status.ok() || !response.token.empty() || response.needed_output_bytes > 0) {
      return job_.reset();
    }

    std::string name;
    wire::MemoryRequest sent =
        wire::DecodeMemoryRequest(wire::Fragments(std::as_bytes(std::span(request))), &name)
            .value();
    Require(sent.header.has_value() != job_.has_value());
    const auto piece = std::span(expected).subspan(sent.input.offset, sent.input.size);
    if (sent.header) {
      job_ = std::move(sent);
      input_.clear();
    }
    input_.insert(input_.end(), piece.begin(), piece.end());
    Require(response.response.has_value() == (BytesMissing() == 0));
    if (!response.response) return;
    WriteResults(std::span(expected).subspan(job_->outputs.offset, job_->outputs.size));
    Require(ReadRegion() == expected);
    job_.reset();
  }

 private:
  wire::MemoryResponse Ask(const std::string& request, wire::Descriptor descriptor) {
    MemoryMessage message = {.bytes = Buffer::Allocate(std::ssize(request)).value(),
                             .descriptor = std::move(descriptor)};
    std::ranges::copy(std::as_bytes(std::span(request)), message.bytes.data());
    const std::string response = protocol_.Answer(std::move(message));
    return wire::DecodeMemoryResponse(wire::Fragments(std::as_bytes(std::span(response)))).value();
  }

  std::vector<std::byte> ReadRegion() const {
    std::vector<std::byte> bytes(kRegionBytes);
    Require(pread(memfd_.get(), bytes.data(), kRegionBytes, 0) == kRegionBytes);
    return bytes;
  }

  int64_t BytesMissing() const {
    return job_ ? ByteSize(job_->header->input.info).value() - std::ssize(input_) : 0;
  }

  // Mostly the one that is asked for.
  wire::SharedBytes SomeRange(int64_t offset, int64_t size) {
    const int change = fuzz_.ConsumeIntegralInRange(0, 9);
    if (change == 5) return {fuzz_.ConsumeRandomLengthString(20), offset, size};
    if (change == 6) offset = fuzz_.ConsumeIntegral<int64_t>();
    if (change == 7) offset = fuzz_.ConsumeIntegralInRange<int64_t>(-1, kRegionBytes + 1);
    if (change == 8) size = fuzz_.ConsumeIntegral<int64_t>();
    if (change == 9) size = fuzz_.ConsumeIntegralInRange<int64_t>(-1, size + 1);
    return {token_, offset, size};
  }

  std::string SomeRequest() {
    constexpr int64_t kHalf = kRegionBytes / 2;
    const int kind = fuzz_.ConsumeIntegralInRange(0, 4);
    if (kind == 3) return fuzz_.ConsumeRandomLengthString(255);
    if (kind == 4) return wire::EncodeMemoryAttach();
    if (kind > 0) return wire::EncodeMemoryPiece(SomeRange(kHalf, std::min(BytesMissing(), kHalf)));
    const TensorInfo input = SomeInput(fuzz_);
    const std::vector<Spec> specs = SomeSpecs(fuzz_, input);
    const wire::SharedBytes outputs = SomeRange(0, kHalf);
    return wire::EncodeMemoryHeader({.input = &input, .specs = specs}, outputs,
                                    SomeRange(kHalf, std::min(ByteSize(input).value(), kHalf)));
  }

  void WriteResults(std::span<std::byte> outputs) const {
    const auto write = [&](const Buffer& data) {
      const size_t padded = (data.size() + 63) / 64 * 64;
      Require(padded <= outputs.size());
      std::ranges::copy(data.span(), outputs.begin());
      outputs = outputs.subspan(padded);
    };
    const wire::Request& header = *job_->header;
    const std::vector<Result> results = Pool({header.input.info, input_}, header.specs).value();
    for (const Result& result : results) {
      for (const Tensor* tensor : TensorsOf(result)) write(tensor->data);
    }
  }

  FuzzedDataProvider& fuzz_;
  MemoryProtocol& protocol_;
  const wire::Descriptor memfd_ = MakeMemfd(kRegionBytes, F_SEAL_SHRINK | F_SEAL_GROW);
  std::string token_;
  // What the server has accepted of the job that is open.
  std::optional<wire::MemoryRequest> job_;
  std::vector<std::byte> input_;
};

void FuzzConnection(FuzzedDataProvider& fuzz) {
  static Backend backend({.limits = {.memory_budget = 2 * kMiB,
                                     .max_work = 1 << 21,
                                     .max_shared_regions = 3,
                                     .max_shared_memory = 4 * kRegionBytes}});
  SharedRegions regions(backend.admission);
  {
    MemoryProtocol protocol({backend, regions, std::chrono::hours(1), "", [] { return false; }});
    FuzzedClient client(fuzz, protocol);
    for (int step = 0; step < 64 && fuzz.remaining_bytes() > 0; ++step) client.Step();
  }
  const Usage& usage = backend.admission.usage();
  Require(usage.calls == 0 && usage.bytes() == 0);
  Require(usage.shared_regions == 0 && usage.shared_bytes == 0);
}

}  // namespace
}  // namespace adaptpool::server

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  adaptpool::server::ConfigureLog(adaptpool::server::LogLevel::kOff,
                                  adaptpool::server::LogFormat::kText);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider fuzz(data, size);
  adaptpool::server::FuzzConnection(fuzz);
  return 0;
}
