find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# adaptpool_test(NAME SOURCES file... LIBRARIES target... [LABEL label])
#
# One GoogleTest program, built as tests/bin/NAME. Its sources include each other by their path
# from the project's root.
function(adaptpool_test name)
  cmake_parse_arguments(ARG "" "LABEL" "SOURCES;LIBRARIES" ${ARGN})
  if(NOT ARG_LABEL)
    set(ARG_LABEL ${name})
  endif()
  add_executable(${name} ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Optimizing test bodies takes longer than running them.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  adaptpool_warnings(${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600)
endfunction()

add_subdirectory(core)
if(ADAPTPOOL_BUILD_SERVICE)
  add_subdirectory(support)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client/cpp)
endif()
