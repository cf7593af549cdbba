# Cuts a plan into tiles, lists their windows and chooses their kernels.
adaptpool_layer(
  adaptpool_tiles
  cpu_plan.cc
  kernel_choice.cc
  share_tables.cc
  tile_tables.cc
  tiling.cc
  window_tables.cc)
target_link_libraries(adaptpool_tiles PUBLIC adaptpool_kernels)
