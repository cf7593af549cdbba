# adaptpool_layer(TARGET SOURCE...)
#
# Makes the current folder a layer: one static library. Its headers are included by their path from
# the project's root, but that root is on no include path. A link stands in for it, which only the
# targets that link TARGET can see. So an include against the direction of the layers does not
# compile.
function(adaptpool_layer target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/layers/${target})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)

  add_library(${target} STATIC ${ARGN})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
  adaptpool_warnings(${target})
endfunction()
