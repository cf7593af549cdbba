adaptpool_layer(adaptpool_gradient coverage.cc gradient.cc scatter.cc spread.cc)
target_link_libraries(
  adaptpool_gradient
  PUBLIC adaptpool_plan
  PRIVATE absl::strings)
