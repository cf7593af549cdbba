find_package(absl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

# Each of these includes itself once per instruction set, so it cannot join a unity build.
set(simd_sources cpu/kernels/argmax.cc cpu/kernels/window_bounds.cc cpu/kernels/max.cc cpu/kernels/sum.cc
                 cpu/kernels/targets.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# They are unrolled and vectorized by hand, so -O3 would only make them larger and slower to build.
set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

add_library(
  adaptpool_core STATIC
  ${simd_sources}
  cpu/kernels/kernels.cc
  system/buffer.cc
  cpu/tiles/partial_results.cc
  system/cgroup.cc
  base/dtype.cc
  system/executor.cc
  plan/explain.cc
  plan/item_groups.cc
  plan/layout.cc
  cpu/tiles/overflowed_sums.cc
  cpu/tiles/prefetch_schedule.cc
  plan/plan.cc
  cpu/pool.cc
  cpu/tiles/kernel_choice.cc
  plan/regions.cc
  cpu/tile_runner.cc
  plan/spec.cc
  cpu/stream.cc
  cpu/tiles/window_tables.cc
  base/tensor.cc
  cpu/tiles/tile_reducer.cc
  cpu/tiles/tile_tables.cc
  cpu/tiles/tile_writer.cc
  cpu/tiles/tiling.cc
  plan/validation.cc
  base/version.cc
  plan/windows.cc)
add_library(adaptpool::core ALIAS adaptpool_core)
set_target_properties(adaptpool_core PROPERTIES EXPORT_NAME core)
set_source_files_properties(base/version.cc PROPERTIES COMPILE_DEFINITIONS
                                                  ADAPTPOOL_VERSION="${PROJECT_VERSION}")

target_include_directories(
  adaptpool_core
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_features(adaptpool_core PUBLIC cxx_std_20)
# A fused multiply-add would round differently from one code path, or target, to the next.
target_compile_options(adaptpool_core PRIVATE -ffp-contract=off)
target_link_libraries(
  adaptpool_core
  PUBLIC absl::function_ref absl::status absl::statusor
  PRIVATE absl::strings hwy::hwy TBB::tbb)
adaptpool_warnings(adaptpool_core)
