# Takes one tile through the kernels, and writes its results.
adaptpool_layer(
  adaptpool_passes
  envelope.cc
  first_pass.cc
  large_window.cc
  kept_rows.cc
  mean_divisors.cc
  moving_histogram.cc
  moving_median.cc
  overflowed_sums.cc
  partial_results.cc
  second_pass.cc
  selector.cc
  slider.cc
  sliding_lanes.cc
  tile_reducer.cc
  tile_writer.cc)
target_link_libraries(adaptpool_passes PUBLIC adaptpool_tiles PRIVATE absl::flat_hash_map)
