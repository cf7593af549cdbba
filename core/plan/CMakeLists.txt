# All of the public interface but what computes: Pool, Run, Operator, a Stream's methods, gradient.h and
# SimdTarget.
adaptpool_layer(
  adaptpool_plan
  axis_order.cc
  cell_filter.cc
  cell_weights.cc
  explain.cc
  item_groups.cc
  layout.cc
  plan.cc
  regions.cc
  result_fields.cc
  results.cc
  selection.cc
  span_chains.cc
  spec.cc
  spec_fields.cc
  summing.cc
  validation.cc
  windows.cc
  working_memory.cc)
add_library(adaptpool::plan ALIAS adaptpool_plan)
set_target_properties(adaptpool_plan PROPERTIES EXPORT_NAME plan)
target_link_libraries(
  adaptpool_plan
  PUBLIC adaptpool_system
  PRIVATE absl::str_format absl::strings)
