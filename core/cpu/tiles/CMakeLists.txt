adaptpool_layer(
  adaptpool_tiles
  cpu_plan.cc
  kernel_choice.cc
  overflowed_sums.cc
  partial_results.cc
  prefetch_schedule.cc
  tile_reducer.cc
  tile_tables.cc
  tile_writer.cc
  tiling.cc
  window_tables.cc)
target_link_libraries(adaptpool_tiles PUBLIC adaptpool_kernels)
