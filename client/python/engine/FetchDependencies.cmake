# So that pip needs only a compiler: takes what the machine lacks from conda-forge, into the build
# folder. The libraries are the builds that deploy/libraries pins.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/fetched)
set(missing)

# Where Highway is recent enough, so is Abseil.
find_package(hwy 1.3 CONFIG QUIET)
if(hwy_FOUND)
  find_package(absl CONFIG QUIET)
endif()
if(NOT absl_FOUND)
  file(STRINGS ${PROJECT_SOURCE_DIR}/deploy/libraries/${CMAKE_SYSTEM_PROCESSOR}.yml missing
       REGEX "^  - lib(abseil|hwy)")
  list(TRANSFORM missing REPLACE "^  - " "")
  set(absl_DIR ${prefix}/lib/cmake/absl CACHE PATH "" FORCE)
  set(hwy_DIR ${prefix}/lib/cmake/hwy CACHE PATH "" FORCE)
endif()

# Most distributions keep Python's headers in a package of their own.
if(NOT EXISTS ${Python_INCLUDE_DIR}/Python.h)
  set(version ${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
  list(APPEND missing "python=${version}")
  set(Python_INCLUDE_DIR ${prefix}/include/python${version} CACHE PATH "" FORCE)
endif()

if(missing)
  execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/lib/conda.py --no-deps
                          --prefix ${prefix} ${missing} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR " adaptpool could not fetch what it lacks. Without conda-forge, install\n"
                        " Abseil, Highway 1.3 or later, and Python's headers. If they are outside\n"
                        " the system's folders, name theirs in CMAKE_PREFIX_PATH.")
  endif()
endif()
