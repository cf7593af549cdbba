adaptpool_layer(adaptpool_kernels argmax.cc envelope.cc gradient.cc halving.cc histogram.cc max.cc selection.cc sliding.cc sum.cc summing.cc targets.cc window_bounds.cc)
# Each source includes itself once per instruction set.
set_target_properties(adaptpool_kernels PROPERTIES UNITY_BUILD OFF)
# They are unrolled and vectorized by hand, so -O3 would only make them larger and slower to build.
target_compile_options(adaptpool_kernels PRIVATE $<$<CONFIG:Release>:-O2>)
# They read elements at any alignment, through Highway's unaligned loads. Those take typed pointers,
# which the sanitizer would hold to their type's alignment.
target_compile_options(adaptpool_kernels PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=alignment>)
target_link_libraries(
  adaptpool_kernels
  PUBLIC adaptpool_plan
  PRIVATE hwy::hwy)
