#ifndef ADAPTPOOL_SERVER_TELEMETRY_TRACE_CONTEXT_H_
#define ADAPTPOOL_SERVER_TELEMETRY_TRACE_CONTEXT_H_

#include <string>
#include <string_view>

namespace adaptpool::server {

// The 32 hex digits of the trace id in a W3C traceparent. Empty if the value is malformed, which
// by that standard is no error: the call goes on without a trace.
std::string ParseTraceId(std::string_view traceparent);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_TELEMETRY_TRACE_CONTEXT_H_
