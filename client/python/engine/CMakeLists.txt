# adaptpool._engine, the Python package's native module. The root's pyproject.toml builds it.

# This folder is added before core/, which then finds what was fetched.
if(SKBUILD)
  include(FetchDependencies.cmake)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
                                             ${SKBUILD_SABI_COMPONENT})
find_package(absl CONFIG REQUIRED)

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_engine NOMINSIZE STABLE_ABI NB_SUPPRESS_WARNINGS
                    arrays.cc errors.cc job.cc job_cache.cc module.cc specs.cc threads.cc)
target_link_libraries(_engine PRIVATE adaptpool::core absl::strings Python::NumPy)
target_link_options(_engine PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
adaptpool_warnings(_engine)
install(TARGETS _engine LIBRARY DESTINATION adaptpool COMPONENT python)
install(CODE "set(built_module \"$<TARGET_FILE:_engine>\")" SCRIPT BundleLibraries.cmake
        COMPONENT python)
