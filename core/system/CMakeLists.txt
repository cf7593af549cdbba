adaptpool_layer(adaptpool_system buffer.cc cgroup.cc strided_reader.cc thread_pool.cc)
target_link_libraries(
  adaptpool_system
  PUBLIC adaptpool_base
  PRIVATE absl::strings Threads::Threads)
