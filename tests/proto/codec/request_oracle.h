// Holds the request decoders to Protobuf's generated parser, for the tests and the fuzzer.

#ifndef ADAPTPOOL_TESTS_PROTO_CODEC_REQUEST_ORACLE_H_
#define ADAPTPOOL_TESTS_PROTO_CODEC_REQUEST_ORACLE_H_

#include <cstddef>
#include <string>

namespace adaptpool::test {

struct Verdict {
  bool accepted = false;
  // Empty if the decoder did as the generated parser and pooling.proto's comments say it must.
  std::string disagreement;
};

// Each decodes `bytes`, cut into separately allocated fragments of `fragment_bytes`.
Verdict JudgeRequest(const std::string& bytes, size_t fragment_bytes);
Verdict JudgeBatchRequest(const std::string& bytes, size_t fragment_bytes);
Verdict JudgeStreamRequest(const std::string& bytes, size_t fragment_bytes);

}  // namespace adaptpool::test

#endif  // ADAPTPOOL_TESTS_PROTO_CODEC_REQUEST_ORACLE_H_
