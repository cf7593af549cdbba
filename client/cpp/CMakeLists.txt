add_library(adaptpool_client_headers INTERFACE)
target_include_directories(
  adaptpool_client_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                     $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(adaptpool_client_headers INTERFACE adaptpool::plan)

add_subdirectory(transport)
add_subdirectory(jobs)

add_library(adaptpool_client STATIC client.cc)
add_library(adaptpool::client ALIAS adaptpool_client)
set_target_properties(adaptpool_client PROPERTIES EXPORT_NAME client)
# client.h declares `Pool` too. Only a program that calls it takes any of the engine's kernels.
target_link_libraries(
  adaptpool_client
  PUBLIC adaptpool_client_headers
  PRIVATE adaptpool_client_jobs
  INTERFACE adaptpool::core)
adaptpool_warnings(adaptpool_client)

if(PROJECT_IS_TOP_LEVEL)
  foreach(example batch_client manual)
    add_executable(${example} examples/${example}.cc)
    target_link_libraries(${example} PRIVATE adaptpool::client)
    set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/examples)
    adaptpool_warnings(${example})
  endforeach()
endif()
