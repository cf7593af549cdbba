# libFuzzer targets. Configure with Clang, -DADAPTPOOL_BUILD_FUZZERS=ON and
# -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link,address,undefined, so that the libraries under test
# are instrumented too.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "The fuzzers need Clang: configure with -DCMAKE_CXX_COMPILER=clang++")
endif()

find_package(absl CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_custom_target(fuzzers)

# adaptpool_fuzzer(NAME SOURCES file... LIBRARIES target...)
#
# One fuzzer, built as fuzz/NAME and as part of the target `fuzzers`.
function(adaptpool_fuzzer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  target_compile_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  adaptpool_warnings(${name})
  add_dependencies(fuzzers ${name})
endfunction()

adaptpool_fuzzer(request_fuzzer SOURCES request_fuzzer.cc ../proto/codec/request_oracle.cc
                 LIBRARIES adaptpool::proto)
adaptpool_fuzzer(stream_fuzzer SOURCES stream_fuzzer.cc fuzzed_jobs.cc
                 LIBRARIES adaptpool_server_rpc)
adaptpool_fuzzer(memory_fuzzer SOURCES memory_fuzzer.cc fuzzed_jobs.cc
                 LIBRARIES adaptpool_server_shared_memory)
adaptpool_fuzzer(traceparent_fuzzer SOURCES traceparent_fuzzer.cc
                 LIBRARIES adaptpool_server_telemetry)
adaptpool_fuzzer(http_fuzzer SOURCES http_fuzzer.cc LIBRARIES adaptpool_server_http)
adaptpool_fuzzer(inference_fuzzer SOURCES inference_fuzzer.cc
                 LIBRARIES adaptpool_inference_codec nlohmann_json::nlohmann_json)
foreach(format numpy safetensors)
  adaptpool_fuzzer(
    ${format}_fuzzer
    SOURCES ${format}_fuzzer.cc tensor_file_checks.cc ${PROJECT_SOURCE_DIR}/client/cli/console.cc
    LIBRARIES adaptpool_formats absl::str_format)
endforeach()
