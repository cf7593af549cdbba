#ifndef ADAPTPOOL_SERVER_RPC_CALLER_H_
#define ADAPTPOOL_SERVER_RPC_CALLER_H_

#include <grpcpp/server_context.h>

#include "server/telemetry/call_record.h"
#include "server/telemetry/trace_context.h"

namespace adaptpool::server {

// Gives the record of an ended call its peer and its trace id. Only the log needs them, so a call
// that leaves no line is spared the cost.
inline void IdentifyCaller(const grpc::CallbackServerContext& context, CallRecord& record) {
  if (!WillLog(record)) return;
  if (record.peer.empty()) record.peer = context.peer();
  const auto& headers = context.client_metadata();
  if (const auto found = headers.find("traceparent"); found != headers.end()) {
    record.trace_id = ParseTraceId({found->second.data(), found->second.size()});
  }
}

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_RPC_CALLER_H_
