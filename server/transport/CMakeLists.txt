# Listeners, TLS and gRPC's own settings.
adaptpool_layer(
  adaptpool_server_transport
  grpc_versions.cc
  listener.cc
  tls_credentials.cc)
target_link_libraries(
  adaptpool_server_transport
  PUBLIC adaptpool_server_telemetry adaptpool::proto Threads::Threads
  PRIVATE absl::strings $<TARGET_NAME_IF_EXISTS:absl::log_globals>
          $<TARGET_NAME_IF_EXISTS:absl::log_initialize>
          $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)
