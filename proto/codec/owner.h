#ifndef ADAPTPOOL_PROTO_CODEC_OWNER_H_
#define ADAPTPOOL_PROTO_CODEC_OWNER_H_

#include <memory>

namespace adaptpool::wire {

// Whatever keeps the tensors of an outgoing message alive. An encoded message points at their
// memory, which must not change, and holds a copy of the owner until gRPC drops its last slice.
// That happens on any thread, perhaps under gRPC's locks, and may be after the call has ended.
using Owner = std::shared_ptr<const void>;

}  // namespace adaptpool::wire

#endif  // ADAPTPOOL_PROTO_CODEC_OWNER_H_
