# The reference, the generators and the worked cases. Unlike the tests they are optimized, since
# they do the work. The client's tests use them too.
add_library(adaptpool_core_testing STATIC random_jobs.cc reference.cc worked_cases.cc)
target_include_directories(adaptpool_core_testing PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(adaptpool_core_testing PRIVATE -O1)
target_link_libraries(adaptpool_core_testing PUBLIC adaptpool::core GTest::gtest)
adaptpool_warnings(adaptpool_core_testing)

find_package(hwy CONFIG REQUIRED)
adaptpool_test(
  core_test
  LABEL core
  SOURCES base/dtype_test.cc system/system_test.cc plan/explain_test.cc plan/plan_test.cc
          plan/windows_test.cc cpu/operator_test.cc cpu/pool_test.cc cpu/property_test.cc
          cpu/selection_test.cc gradient/gradient_test.cc
  LIBRARIES adaptpool_core_testing hwy::hwy)

# It replaces operator new, which ThreadSanitizer does not allow.
adaptpool_test(host_test SOURCES cpu/host_test.cc LIBRARIES adaptpool_core_testing)
