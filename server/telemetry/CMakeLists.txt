# The log and the metrics.
adaptpool_layer(adaptpool_server_telemetry call_record.cc log.cc metrics.cc process_metrics.cc
                trace_context.cc)
target_link_libraries(
  adaptpool_server_telemetry
  PUBLIC adaptpool_server_config
  PRIVATE absl::strings adaptpool::core nlohmann_json::nlohmann_json prometheus-cpp::core
          spdlog::spdlog)
