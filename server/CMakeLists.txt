find_package(Protobuf CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Boost CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS SSL)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Each layer uses only those before it.
add_subdirectory(config)
add_subdirectory(telemetry)
add_subdirectory(admission)
add_subdirectory(sources)
add_subdirectory(jobs)
add_subdirectory(transport)
add_subdirectory(shared_memory)
add_subdirectory(rpc)
add_subdirectory(http)
add_subdirectory(inference)

adaptpool_layer(adaptpool_server process.cc server.cc)
target_link_libraries(
  adaptpool_server
  PUBLIC adaptpool_server_inference adaptpool_server_rpc adaptpool_server_shared_memory
  PRIVATE absl::strings gRPC::grpc++_reflection)

add_executable(adaptpool-server main.cc)
target_link_libraries(adaptpool-server PRIVATE adaptpool_server)
adaptpool_warnings(adaptpool-server)
