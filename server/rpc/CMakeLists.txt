# Calls over gRPC, and the front end of adaptpool.v1, which only translates.
adaptpool_layer(
  adaptpool_server_rpc
  call_router.cc
  grpc_call.cc
  pool_call.cc
  pooling_service.cc
  stream_call.cc
  stream_protocol.cc
  unary_call.cc)
target_link_libraries(
  adaptpool_server_rpc
  PUBLIC adaptpool_server_jobs adaptpool_server_transport
  PRIVATE absl::strings)
