add_subdirectory(codec)

# The two front ends of the Open Inference Protocol, which only translate.
adaptpool_layer(adaptpool_server_inference grpc_service.cc http_call.cc http_service.cc)
target_link_libraries(
  adaptpool_server_inference
  PUBLIC adaptpool_inference_codec adaptpool_server_http adaptpool_server_rpc
  PRIVATE absl::strings)
