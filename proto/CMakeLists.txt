# Current Protobuf needs its own CMake config, which brings in Abseil. Debian 12's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(pooling ${generated_dir}/adaptpool/v1/pooling)
set(health ${generated_dir}/grpc/health/v1/health)
set(generated ${pooling}.pb.cc ${pooling}.pb.h ${pooling}.grpc.pb.cc ${pooling}.grpc.pb.h
              ${health}.pb.cc ${health}.pb.h)
set(schemas adaptpool/v1/pooling.proto grpc/health/v1/health.proto)
file(MAKE_DIRECTORY ${generated_dir})
add_custom_command(
  OUTPUT ${generated}
  COMMAND
    protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated_dir}
    --grpc_out=${generated_dir} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
    ${schemas}
  DEPENDS ${schemas}
  COMMENT "Generating the messages and stubs"
  VERBATIM)

# Each file is an object of its own, so a client does not link health's messages, of which its
# program may have a copy.
add_library(adaptpool_messages STATIC ${generated})
set_target_properties(adaptpool_messages PROPERTIES EXPORT_NAME messages UNITY_BUILD OFF)
target_compile_options(adaptpool_messages PRIVATE -w)
target_include_directories(adaptpool_messages SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)
target_link_libraries(adaptpool_messages PUBLIC gRPC::grpc++ protobuf::libprotobuf)

add_subdirectory(wire)
add_subdirectory(codec)
