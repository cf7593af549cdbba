cmake_minimum_required(VERSION 3.25)
project(
  adaptpool
  VERSION 0.1.0
  DESCRIPTION "Adaptive pooling as a gRPC service"
  LANGUAGES C CXX)

option(ADAPTPOOL_BUILD_SERVICE "Build the gRPC parts, not only the engine" ON)
option(ADAPTPOOL_BUILD_PROGRAMS "Build the server and the command, not only the client library"
       ${PROJECT_IS_TOP_LEVEL})
option(ADAPTPOOL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ADAPTPOOL_BUILD_BENCH "Build the benchmarks' programs" OFF)
option(ADAPTPOOL_BUILD_FUZZERS "Build the libFuzzer targets (needs Clang)" OFF)
option(ADAPTPOOL_WERROR "Treat compiler warnings as errors" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/Warnings.cmake)

add_subdirectory(core)
if(ADAPTPOOL_BUILD_SERVICE)
  add_subdirectory(proto)
  add_subdirectory(client/cpp)
  if(ADAPTPOOL_BUILD_PROGRAMS)
    add_subdirectory(server)
    add_subdirectory(client/cli)
  elseif(ADAPTPOOL_BUILD_TESTS)
    message(FATAL_ERROR "The tests need the programs: set ADAPTPOOL_BUILD_TESTS=OFF too")
  endif()
endif()
if(ADAPTPOOL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(ADAPTPOOL_BUILD_BENCH)
  add_subdirectory(tests/bench)
endif()
if(ADAPTPOOL_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
endif()
