cmake_minimum_required(VERSION 3.25)
project(
  adaptpool
  VERSION 0.3.0
  DESCRIPTION "Adaptive pooling as a gRPC service"
  LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
  # A leading space keeps CMake from wrapping a line.
  message(FATAL_ERROR " adaptpool needs a C++ compiler. Install GCC 12 or later:\n"
                      " `apt-get install g++`, `dnf install gcc-c++` or `conda install cxx-compiler`")
endif()
enable_language(CXX)

option(ADAPTPOOL_BUILD_SERVICE "Build the gRPC parts, not only the engine" ON)
option(ADAPTPOOL_BUILD_PROGRAMS "Build the server and the command, not only the client library"
       ${PROJECT_IS_TOP_LEVEL})
option(ADAPTPOOL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ADAPTPOOL_BUILD_PYTHON "Build the Python package's native module" OFF)
option(ADAPTPOOL_BUILD_BENCH "Build the benchmarks' programs" OFF)
option(ADAPTPOOL_BUILD_FUZZERS "Build the libFuzzer targets (needs Clang)" OFF)
option(ADAPTPOOL_SANITIZE_SERVICE "Build all but the engine with AddressSanitizer" OFF)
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
include(cmake/Layers.cmake)
include(cmake/Warnings.cmake)

if(ADAPTPOOL_BUILD_SERVICE)
  # One client can crash a server on gRPC 1.51. This is the oldest that adaptpool is tested on.
  find_package(gRPC 1.83 CONFIG QUIET)
  if(NOT gRPC_FOUND)
    message(
      FATAL_ERROR
        " adaptpool needs gRPC 1.83 or later. Versions found: [${gRPC_CONSIDERED_VERSIONS}].\n"
        " Use `./run build`, which fetches it, or the conda environment of environment.yml.\n"
        " The engine alone needs no gRPC: set ADAPTPOOL_BUILD_SERVICE=OFF.")
  endif()
endif()

if(ADAPTPOOL_BUILD_PYTHON)
  add_subdirectory(client/python/engine)
endif()
add_subdirectory(core)
if(ADAPTPOOL_BUILD_SERVICE)
  # The engine keeps its usual flags, so that its objects come from ccache.
  if(ADAPTPOOL_SANITIZE_SERVICE)
    add_compile_options(-O0 -g1 -fsanitize=address
                        -include${PROJECT_SOURCE_DIR}/cmake/uninstrumented_libraries.h)
    add_link_options(-fsanitize=address)
  endif()
  add_subdirectory(proto)
  add_subdirectory(client/cpp)
  if(ADAPTPOOL_BUILD_PROGRAMS)
    add_subdirectory(formats)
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
