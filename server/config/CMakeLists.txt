# The settings, and how they are read.
adaptpool_layer(adaptpool_server_config address.cc settings.cc units.cc)
target_link_libraries(
  adaptpool_server_config
  PUBLIC adaptpool_formats adaptpool::plan
  PRIVATE absl::strings absl::time CLI11::CLI11)

# It runs at the start only, and CLI11 takes several times as long to compile when optimized.
set_source_files_properties(settings.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
