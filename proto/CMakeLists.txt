find_package(Protobuf CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})

# adaptpool_schemas(TARGET SCHEMAS file... SOURCES stem...)
#
# A library of the generated STEM.cc files. Each is an object of its own, so a client does not link
# health's messages, of which its program may have a copy.
function(adaptpool_schemas target)
  cmake_parse_arguments(ARG "" "" "SCHEMAS;SOURCES" ${ARGN})
  set(generated)
  foreach(stem ${ARG_SOURCES})
    list(APPEND generated ${generated_dir}/${stem}.cc ${generated_dir}/${stem}.h)
  endforeach()
  add_custom_command(
    OUTPUT ${generated}
    COMMAND
      protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated_dir}
      --grpc_out=${generated_dir} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
      ${ARG_SCHEMAS}
    DEPENDS ${ARG_SCHEMAS}
    COMMENT "Generating the messages and stubs of ${ARG_SCHEMAS}"
    VERBATIM)
  add_library(${target} STATIC ${generated})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_compile_options(${target} PRIVATE -w)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)
  target_link_libraries(${target} PUBLIC gRPC::grpc++ protobuf::libprotobuf)
endfunction()

adaptpool_schemas(
  adaptpool_messages
  SCHEMAS adaptpool/v1/pooling.proto grpc/health/v1/health.proto
  SOURCES adaptpool/v1/pooling.pb adaptpool/v1/pooling.grpc.pb grpc/health/v1/health.pb)
set_target_properties(adaptpool_messages PROPERTIES EXPORT_NAME messages)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES absl::synchronization)
check_cxx_source_compiles(
  "#undef NDEBUG\n#include <absl/synchronization/mutex.h>\nint main() { absl::Mutex mutex; }"
  ADAPTPOOL_ABSEIL_SERVES_DEBUG_BUILDS)
if(NOT ADAPTPOOL_ABSEIL_SERVES_DEBUG_BUILDS)
  target_sources(adaptpool_messages PRIVATE abseil_mutex.cc)
endif()

# Only the server has these, which would clash with those of Triton's client in a user's program.
if(ADAPTPOOL_BUILD_PROGRAMS)
  adaptpool_schemas(adaptpool_inference_messages SCHEMAS inference/inference.proto
                    SOURCES inference/inference.pb inference/inference.grpc.pb)
endif()

add_subdirectory(wire)
add_subdirectory(codec)
