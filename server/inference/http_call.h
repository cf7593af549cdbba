#ifndef ADAPTPOOL_SERVER_INFERENCE_HTTP_CALL_H_
#define ADAPTPOOL_SERVER_INFERENCE_HTTP_CALL_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/http/http_exchange.h"
#include "server/inference/codec/models.h"
#include "server/jobs/call.h"

namespace adaptpool::server {

// Pools what the request's body asks for, and returns once the reply has been sent.
void InferOverHttp(Backend& backend, HttpExchange& exchange, const absl::StatusOr<Model>& model);

HttpReply ErrorReply(const absl::Status& error);

// Gives `record` its peer and its trace id.
void IdentifyHttpCaller(const HttpExchange& exchange, CallRecord& record);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_HTTP_CALL_H_
