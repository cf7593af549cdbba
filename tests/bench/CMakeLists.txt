# adaptpool_bench(NAME SOURCES file... LIBRARIES target...)
#
# One program that a benchmark runs, built as bench/NAME.
function(adaptpool_bench name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  adaptpool_warnings(${name})
endfunction()

if(ADAPTPOOL_BUILD_SERVICE)
  adaptpool_bench(wire_baselines SOURCES wire_baselines.cc bare_socket.cc
                  LIBRARIES adaptpool::core adaptpool::proto)
  adaptpool_bench(wire_calls SOURCES wire_calls.cc bare_socket.cc
                  LIBRARIES adaptpool::client adaptpool::proto adaptpool_inference_messages)
endif()

# The engine benchmark loads this into the process that holds its peers.
add_library(memory_floor MODULE memory_floor.cc)
target_link_libraries(memory_floor PRIVATE adaptpool::core)
target_link_options(memory_floor PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(memory_floor PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
adaptpool_warnings(memory_floor)
