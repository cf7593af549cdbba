# Current Protobuf needs its own CMake config, which brings in Abseil. Debian 12's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(Threads REQUIRED)

# What decides when work runs. It links no gRPC, so ThreadSanitizer sees all of it.
add_library(adaptpool_admission STATIC admission/admission.cc admission/work_queues.cc config/units.cc admission/watchdog.cc)
target_include_directories(adaptpool_admission PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(
  adaptpool_admission
  PUBLIC adaptpool::core Threads::Threads
  PRIVATE absl::strings absl::time)
adaptpool_warnings(adaptpool_admission)

# From a request's bytes to its reply's, with no socket. The fuzzer drives it.
add_library(adaptpool_server_jobs STATIC jobs/outputs.cc rpc/stream_protocol.cc jobs/job.cc)
target_link_libraries(
  adaptpool_server_jobs
  PUBLIC adaptpool_admission adaptpool::proto
  PRIVATE absl::strings)
adaptpool_warnings(adaptpool_server_jobs)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(health ${generated_dir}/grpc/health/v1/health.pb.cc ${generated_dir}/grpc/health/v1/health.pb.h)
file(MAKE_DIRECTORY ${generated_dir})
add_custom_command(
  OUTPUT ${health}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR}/proto --cpp_out=${generated_dir}
          grpc/health/v1/health.proto
  DEPENDS ../proto/grpc/health/v1/health.proto
  COMMENT "Generating the messages of grpc.health.v1"
  VERBATIM)
set_source_files_properties(${health} PROPERTIES COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)

# It runs at the start only, and CLI11 takes several times as long to compile when optimized.
set_source_files_properties(config/flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)

add_library(
  adaptpool_server_lib STATIC
  ${health}
  rpc/grpc_call.cc
  transport/grpc_versions.cc
  rpc/health_service.cc
  rpc/pooling_service.cc
  server.cc
  rpc/stream_call.cc
  rpc/streaming_handler.cc
  transport/tls_credentials.cc
  rpc/unary_call.cc
  config/address.cc
  telemetry/call_record.cc
  config/flags.cc
  transport/listener.cc
  telemetry/log.cc
  telemetry/metrics.cc
  process.cc
  transport/tls_material.cc)
target_include_directories(adaptpool_server_lib SYSTEM PRIVATE ${generated_dir})
target_link_libraries(
  adaptpool_server_lib
  PUBLIC adaptpool_server_jobs
  PRIVATE absl::strings
          absl::synchronization
          $<TARGET_NAME_IF_EXISTS:absl::log_globals>
          $<TARGET_NAME_IF_EXISTS:absl::log_initialize>
          $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>
          CLI11::CLI11
          gRPC::grpc++_reflection
          nlohmann_json::nlohmann_json
          prometheus-cpp::pull
          spdlog::spdlog)
adaptpool_warnings(adaptpool_server_lib)

add_executable(adaptpool-server main.cc)
target_link_libraries(adaptpool-server PRIVATE adaptpool_server_lib)
adaptpool_warnings(adaptpool-server)

add_custom_target(adaptpool_health_messages DEPENDS ${health})
add_dependencies(adaptpool_server_lib adaptpool_health_messages)
