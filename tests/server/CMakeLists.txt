# What needs a running server is tested from Python, in the test_*.py files.
adaptpool_test(
  admission_test
  SOURCES admission/admission_test.cc admission/stall_timer_test.cc admission/watchdog_test.cc
          admission/work_queues_test.cc config/units_test.cc
  LIBRARIES adaptpool_server_admission
  LABEL admission)

find_package(absl CONFIG REQUIRED)
add_executable(load_client ../load/load_client.cc)
target_link_libraries(load_client PRIVATE adaptpool::client absl::strings)
set_target_properties(load_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                             ${PROJECT_BINARY_DIR}/tests/bin)
adaptpool_warnings(load_client)
