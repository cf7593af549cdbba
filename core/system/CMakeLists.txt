adaptpool_layer(adaptpool_system buffer.cc cgroup.cc executor.cc)
# So that a program which makes no thread pool does not need oneTBB.
set_source_files_properties(executor.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(
  adaptpool_system
  PUBLIC adaptpool_base
  PRIVATE absl::strings TBB::tbb)
