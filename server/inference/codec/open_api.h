#ifndef ADAPTPOOL_SERVER_INFERENCE_CODEC_OPEN_API_H_
#define ADAPTPOOL_SERVER_INFERENCE_CODEC_OPEN_API_H_

#include <string>

namespace adaptpool::server {

// The OpenAPI 3.0 description of the HTTP front end, as JSON. It is made at the first call.
const std::string& OpenApiDescription();

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_INFERENCE_CODEC_OPEN_API_H_
