# What decides when work runs. It links no gRPC, so ThreadSanitizer sees all of it.
adaptpool_layer(adaptpool_server_admission admission.cc watchdog.cc work_queues.cc)
target_link_libraries(
  adaptpool_server_admission
  PUBLIC adaptpool_server_telemetry Threads::Threads
  PRIVATE absl::strings)
