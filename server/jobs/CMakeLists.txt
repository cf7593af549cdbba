# Admits, runs and holds outputs. It cannot see the codec, and so knows no protocol.
adaptpool_layer(adaptpool_server_jobs call.cc file_reader.cc job.cc)
target_link_libraries(
  adaptpool_server_jobs
  PUBLIC adaptpool_server_admission adaptpool_server_sources adaptpool::core
  PRIVATE absl::strings)
