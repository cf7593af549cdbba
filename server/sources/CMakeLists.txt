# The folders of --source, and the tensors in their files.
adaptpool_layer(adaptpool_server_sources source_file.cc sources.cc)
target_link_libraries(
  adaptpool_server_sources
  PUBLIC adaptpool_formats adaptpool_server_admission
  PRIVATE absl::strings)
