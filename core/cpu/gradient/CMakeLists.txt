# Takes a gradient back through one tile of the input.
adaptpool_layer(adaptpool_gradient coverage.cc input_tiles.cc scatter.cc spread.cc)
target_link_libraries(adaptpool_gradient PUBLIC adaptpool_tiles)
