adaptpool_layer(adaptpool_base dtype.cc tensor.cc version.cc)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS
                                                  ADAPTPOOL_VERSION="${PROJECT_VERSION}")
target_include_directories(adaptpool_base PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/core/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(adaptpool_base PUBLIC cxx_std_20)
target_link_libraries(
  adaptpool_base
  PUBLIC absl::function_ref absl::status absl::statusor
  PRIVATE absl::strings)
