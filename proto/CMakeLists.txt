# Current Protobuf needs its own CMake config, which brings in Abseil. Debian 12's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(stem ${generated_dir}/adaptpool/v1/pooling)
set(generated ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
file(MAKE_DIRECTORY ${generated_dir})
add_custom_command(
  OUTPUT ${generated}
  COMMAND
    protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated_dir}
    --grpc_out=${generated_dir} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
    adaptpool/v1/pooling.proto
  DEPENDS adaptpool/v1/pooling.proto
  COMMENT "Generating the messages and stubs of adaptpool.v1"
  VERBATIM)

# With a target of its own, generating does not wait for the engine to be built.
add_custom_target(adaptpool_messages DEPENDS ${generated})

# The generated messages and stubs, and the codec between the wire and the engine's types.
add_library(
  adaptpool_proto STATIC
  ${generated}
  codec/explanation.cc
  codec/fragments.cc
  codec/message_io.cc
  codec/health.cc
  codec/pem.cc
  codec/reader.cc
  codec/request_decoder.cc
  codec/request_encoder.cc
  codec/request_fields.cc
  codec/response_decoder.cc
  codec/response_encoder.cc
  codec/status.cc
  codec/utf8.cc
  codec/writer.cc)
add_dependencies(adaptpool_proto adaptpool_messages)
add_library(adaptpool::proto ALIAS adaptpool_proto)
set_target_properties(adaptpool_proto PROPERTIES EXPORT_NAME proto)
target_include_directories(
  adaptpool_proto
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(adaptpool_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)
target_link_libraries(
  adaptpool_proto
  PUBLIC adaptpool::core gRPC::grpc++ protobuf::libprotobuf absl::statusor
  PRIVATE absl::cord absl::inlined_vector absl::str_format absl::strings OpenSSL::Crypto)
adaptpool_warnings(adaptpool_proto)
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)
