adaptpool_layer(adaptpool_kernels argmax.cc gradient.cc max.cc sliding.cc sum.cc targets.cc window_bounds.cc)
# Each source includes itself once per instruction set.
set_target_properties(adaptpool_kernels PROPERTIES UNITY_BUILD OFF)
# They are unrolled and vectorized by hand, so -O3 would only make them larger and slower to build.
target_compile_options(adaptpool_kernels PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(
  adaptpool_kernels
  PUBLIC adaptpool_plan
  PRIVATE hwy::hwy)
