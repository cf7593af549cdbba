adaptpool_layer(
  adaptpool_tiles
  cpu_plan.cc
  first_pass.cc
  kernel_choice.cc
  mean_divisors.cc
  overflowed_sums.cc
  partial_results.cc
  second_pass.cc
  tile_reducer.cc
  tile_tables.cc
  tile_writer.cc
  tiling.cc
  window_tables.cc)
target_link_libraries(adaptpool_tiles PUBLIC adaptpool_kernels)
