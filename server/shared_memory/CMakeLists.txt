# The front end on PATH.memory, and the regions that its clients bring.
adaptpool_layer(adaptpool_server_shared_memory memory_call.cc memory_protocol.cc memory_service.cc
                shared_regions.cc)
target_link_libraries(
  adaptpool_server_shared_memory
  PUBLIC adaptpool_server_jobs adaptpool_server_transport
  PRIVATE absl::strings)
