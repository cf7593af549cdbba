// Decodes any bytes as each kind of request, and compares with Protobuf's generated parser. What
// decodes is then planned, as in the server.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>

#include "adaptpool/explain.h"
#include "adaptpool/plan.h"
#include "adaptpool/v1/pooling.pb.h"
#include "proto/codec/message_io.h"
#include "proto/codec/request.h"
#include "proto/codec/response.h"
#include "proto/codec/types.h"
#include "tests/proto/codec/message_bytes.h"
#include "tests/proto/codec/request_oracle.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace test = adaptpool::test;
  namespace wire = adaptpool::wire;
  if (size == 0) return 0;
  const size_t fragment_bytes = data[0] + size_t{1};
  const std::string bytes(data + 1, data + size);

  for (const auto judge : {test::JudgeRequest, test::JudgeBatchRequest, test::JudgeStreamRequest}) {
    if (const test::Verdict verdict = judge(bytes, fragment_bytes); !verdict.disagreement.empty()) {
      std::cerr << verdict.disagreement << '\n';
      std::abort();
    }
  }

  const test::Scattered message(bytes, fragment_bytes);
  if (const wire::Request request = wire::DecodeRequest(message.fragments()); request.status.ok()) {
    adaptpool::CreatePlans(request.input.info, request.specs).IgnoreError();
  }
  if (const auto part = wire::DecodeStreamRequest(message.fragments()); part.ok() && part->header) {
    adaptpool::CreatePlans(part->header->input.info, part->header->specs).IgnoreError();
  }
  if (adaptpool::v1::ExplainRequest request;
      wire::ParseRequest(message.fragments(), request).ok()) {
    adaptpool::Explain(wire::ToVector(request.input_size()), wire::ToVector(request.output_size()))
        .IgnoreError();
  }
  // These hold a PoolResponse each, so they cover the client's decoders.
  wire::DecodeBatchResponse(message.fragments()).IgnoreError();
  wire::DecodeStreamResponse(message.fragments()).IgnoreError();
  return 0;
}
