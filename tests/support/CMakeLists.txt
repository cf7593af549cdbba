# For tests that call the real server.
add_library(adaptpool_test_support STATIC certificates.cc server_process.cc)
target_include_directories(adaptpool_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(
  adaptpool_test_support
  PRIVATE ADAPTPOOL_SERVER_PROGRAM="$<TARGET_FILE:adaptpool-server>"
          ADAPTPOOL_CERTIFICATE_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/make_certificates.sh")
target_compile_options(adaptpool_test_support PRIVATE -O0)
add_dependencies(adaptpool_test_support adaptpool-server)
adaptpool_warnings(adaptpool_test_support)
