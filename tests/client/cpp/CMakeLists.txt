find_package(nlohmann_json CONFIG REQUIRED)

adaptpool_test(
  client_test
  SOURCES channel_set_test.cc conformance_test.cc errors_test.cc faults_test.cc files_test.cc
          jobs.cc paths_test.cc retries_test.cc shared_memory_test.cc tls_test.cc worked_cases_test.cc
  LIBRARIES adaptpool::client adaptpool_client_transport adaptpool_core_testing adaptpool_test_support
            nlohmann_json::nlohmann_json)
target_compile_definitions(
  client_test PRIVATE ADAPTPOOL_CONFORMANCE_DIR="${PROJECT_SOURCE_DIR}/tests/conformance")
