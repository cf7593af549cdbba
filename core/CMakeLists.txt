find_package(absl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

# Each of these includes itself once per instruction set, so it cannot join a unity build.
set(simd_sources kernels/argmax.cc kernels/bounds.cc kernels/max.cc kernels/sum.cc
                 kernels/targets.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# They are unrolled and vectorized by hand, so -O3 would only make them larger and slower to build.
set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

add_library(
  adaptpool_core STATIC
  ${simd_sources}
  kernels/kernels.cc
  buffer.cc
  carry.cc
  cgroup.cc
  dtype.cc
  executor.cc
  explain.cc
  jobs.cc
  layout.cc
  overflowed_sums.cc
  pacer.cc
  plan.cc
  pool.cc
  recipe.cc
  regions.cc
  scheduler.cc
  spec.cc
  stream.cc
  taps.cc
  tensor.cc
  tile_reducer.cc
  tile_tables.cc
  tile_writer.cc
  tiling.cc
  validation.cc
  version.cc
  windows.cc)
add_library(adaptpool::core ALIAS adaptpool_core)
set_target_properties(adaptpool_core PROPERTIES EXPORT_NAME core)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS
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
