# Install rules, in two components. `programs` is what deploy/bundle.sh takes; `development` is what
# find_package(adaptpool) uses.
include(CMakePackageConfigHelpers)

set(libraries adaptpool_base adaptpool_system adaptpool_plan adaptpool_kernels adaptpool_tiles
              adaptpool_passes adaptpool_gradient adaptpool_core)
set(headers core/include/)
if(ADAPTPOOL_BUILD_SERVICE)
  list(APPEND libraries adaptpool_messages adaptpool_wire adaptpool_proto adaptpool_client_headers
       adaptpool_client_transport adaptpool_client_jobs adaptpool_client)
  list(APPEND headers client/cpp/include/)
  install(FILES proto/adaptpool/v1/pooling.proto
          DESTINATION ${CMAKE_INSTALL_DATADIR}/adaptpool/proto/adaptpool/v1 COMPONENT programs)
endif()

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/adaptpool)
configure_file(cmake/adaptpoolConfig.cmake.in adaptpoolConfig.cmake @ONLY)
write_basic_package_version_file(adaptpoolConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS ${libraries} EXPORT adaptpoolTargets COMPONENT development)
install(DIRECTORY ${headers} TYPE INCLUDE COMPONENT development)
install(EXPORT adaptpoolTargets NAMESPACE adaptpool:: DESTINATION ${config_dir}
        COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/adaptpoolConfig.cmake
              ${PROJECT_BINARY_DIR}/adaptpoolConfigVersion.cmake
        DESTINATION ${config_dir} COMPONENT development)

if(NOT TARGET adaptpool)
  return()
endif()

# Libraries from outside the system's folders, such as a conda environment's, stay findable.
set_target_properties(adaptpool adaptpool-server PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS adaptpool adaptpool-server COMPONENT programs)
