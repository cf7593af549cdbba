#ifndef ADAPTPOOL_SERVER_INFERENCE_HTTP_SERVICE_H_
#define ADAPTPOOL_SERVER_INFERENCE_HTTP_SERVICE_H_

#include "server/http/http_exchange.h"
#include "server/jobs/call.h"

namespace adaptpool::server {

// Answers a request for any path. Those of the protocol are under /v2.
void AnswerHttp(Backend& backend, HttpExchange& exchange);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_HTTP_SERVICE_H_
