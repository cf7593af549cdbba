add_library(
  adaptpool_client STATIC
  jobs/batch.cc
  transport/channel_set.cc
  client.cc
  transport/connection.cc
  transport/credentials.cc
  transport/limits_cache.cc
  jobs/job_split.cc
  jobs/receiver.cc
  transport/rpc.cc
  jobs/sender.cc)
add_library(adaptpool::client ALIAS adaptpool_client)
set_target_properties(adaptpool_client PROPERTIES EXPORT_NAME client)
target_include_directories(
  adaptpool_client
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(adaptpool_client PUBLIC adaptpool::core PRIVATE adaptpool::proto)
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
