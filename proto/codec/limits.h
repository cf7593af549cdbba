// Limits of the protocol, which no flag changes. They bound what a message can make its decoder
// allocate: a list's entry takes 8 bytes, and a spec or an item a few hundred.

#ifndef ADAPTPOOL_PROTO_CODEC_LIMITS_H_
#define ADAPTPOOL_PROTO_CODEC_LIMITS_H_

#include <cstdint>

namespace adaptpool::wire {

// Specs in one request.
inline constexpr int64_t kMaxSpecs = 256;

// Requests in one batch, and the specs of all of them together.
inline constexpr int64_t kMaxBatchItems = 4096;
inline constexpr int64_t kMaxBatchSpecs = 16384;

// Entries of all the values, shapes, sizes, lengths, regions and spans in one message. A region has
// five, and a span two.
inline constexpr int64_t kMaxListEntries = int64_t{1} << 22;

// Bytes of a request apart from its tensors' `data`, which is all that Protobuf parses. The most
// list entries fit, however they are written.
inline constexpr int64_t kMaxParsedBytes = int64_t{48} << 20;

// How far working memory may take a job past the memory budget. Outputs that just fit can then run.
inline constexpr int64_t kWorkingOverrunBytes = int64_t{32} << 20;

// Bytes of a request's name, or of any other string.
inline constexpr int64_t kMaxNameBytes = 4096;

// Bytes of one chunk of a stream's reply.
inline constexpr int64_t kMaxReplyChunkBytes = int64_t{1} << 20;

// Tensor bytes in one reply message. Protobuf stops at 2 GiB, and the rest is room for the framing.
inline constexpr int64_t kMaxReplyBytes = (int64_t{2} << 30) - (int64_t{64} << 20);

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_LIMITS_H_
