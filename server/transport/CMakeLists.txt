# Listeners and their connections, TLS, and gRPC's own log.
adaptpool_layer(adaptpool_server_transport library_logs.cc listener.cc tls_credentials.cc)
target_link_libraries(
  adaptpool_server_transport
  PUBLIC adaptpool_server_telemetry adaptpool::proto Threads::Threads
  PRIVATE absl::log_globals absl::log_initialize absl::log_sink_registry absl::strings)
