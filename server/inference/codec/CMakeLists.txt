# Between the protocol's messages, in Protobuf or JSON, and a job.
adaptpool_layer(
  adaptpool_inference_codec
  elements.cc
  infer_request.cc
  json_arrays.cc
  json_reply.cc
  json_request.cc
  models.cc
  open_api.cc
  parameters.cc
  protobuf_messages.cc)
target_link_libraries(
  adaptpool_inference_codec
  PUBLIC adaptpool_inference_messages adaptpool_server_jobs adaptpool::proto
  PRIVATE absl::str_format absl::strings nlohmann_json::nlohmann_json)
