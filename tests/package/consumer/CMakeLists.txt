# Another project that uses adaptpool: installed, or from the git URL in ADAPTPOOL_GIT.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(ADAPTPOOL_GIT)
  include(FetchContent)
  FetchContent_Declare(adaptpool GIT_REPOSITORY ${ADAPTPOOL_GIT} GIT_TAG ${ADAPTPOOL_GIT_TAG})
  FetchContent_MakeAvailable(adaptpool)
else()
  find_package(adaptpool 0.1 REQUIRED) # A later release serves a program that asks for this one.
endif()

add_executable(embedded embedded.cc)
target_link_libraries(embedded PRIVATE adaptpool::core)

# The test copies this file in from client/cpp/examples.
add_executable(batch_client batch_client.cc)
target_link_libraries(batch_client PRIVATE adaptpool::client)
