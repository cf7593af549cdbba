# adaptpool._engine, the Python package's native module. The root's pyproject.toml builds it.

# This folder is added before core/, so that someone who ran pip gets one line to paste.
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
foreach(library absl hwy)
  find_package(${library} CONFIG QUIET)
endforeach()
if(NOT (Python_FOUND AND absl_FOUND AND hwy_FOUND))
  if(DEFINED ENV{CONDA_PREFIX} OR NOT EXISTS /etc/debian_version)
    set(install "conda install -c conda-forge cxx-compiler libabseil libhwy")
  else()
    set(install "sudo apt-get install g++ libabsl-dev libhwy-dev python3-dev")
  endif()
  # The leading space keeps CMake from wrapping the line.
  message(FATAL_ERROR " adaptpool's engine lacks a library. Run: ${install}")
endif()

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_engine NB_SUPPRESS_WARNINGS buffer_stream.cc errors.cc module.cc specs.cc
                    threads.cc torch_calls.cc)
target_link_libraries(_engine PRIVATE adaptpool::core absl::strings)
target_link_options(_engine PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Libraries from outside the system's folders, such as a conda environment's, stay findable.
set_target_properties(_engine PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
adaptpool_warnings(_engine)
install(TARGETS _engine LIBRARY DESTINATION adaptpool COMPONENT python)
