adaptpool_layer(
  adaptpool_core
  backward.cc
  operator.cc
  pool.cc
  prepared_plans.cc
  stream.cc
  stream_runner.cc
  tile_runner.cc)
add_library(adaptpool::core ALIAS adaptpool_core)
set_target_properties(adaptpool_core PROPERTIES EXPORT_NAME core)
target_link_libraries(
  adaptpool_core
  PUBLIC adaptpool_plan
  PRIVATE absl::strings adaptpool_gradient adaptpool_passes)
