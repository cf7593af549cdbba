# Configuring, building and testing with CMake.

# The image's compiler and libraries.
TOOLCHAIN=$CACHE/conda
COMPILER=$TOOLCHAIN/bin/c++
use_toolchain() { use_environment conda "$ROOT/deploy/libraries/$(uname -m)"; }

# Checkouts share their objects.
export CCACHE_BASEDIR=$ROOT

# configure DIR [CMAKE_ARG...]
configure() {
  local dir=$1 toolchain log
  shift
  use_toolchain
  toolchain="$TOOLCHAIN $(<"$TOOLCHAIN/.made-from")"
  if ! grep -qsxF "$toolchain" "$dir/.toolchain"; then
    # CMake would keep another toolchain's libraries, and Ninja its objects: a package's files are
    # dated by its release, so they do not look new.
    rm -rf "$dir"/{CMakeCache.txt,CMakeFiles,.ninja_log,.toolchain}
  elif (($# == 0)) && [[ -f $dir/build.ninja ]]; then
    return
  fi
  # Most of a file's compile time is gRPC's headers, which a unity build parses once per batch.
  log=$(CXX=$COMPILER cmake -S "$ROOT" -B "$dir" -G Ninja -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "-DCMAKE_PREFIX_PATH=$TOOLCHAIN" "$@" 2>&1) ||
    die "CMake could not configure $dir:"$'\n'"$log"
  echo "$toolchain" >"$dir/.toolchain"
}

# Instrumented kernels are slow to compile, so a suite that is not about them takes AVX2 and scalar.
# This is the complement of their bits, in characters that need no quotes.
export FEW_SIMD_TARGETS=-DHWY_DISABLED_TARGETS=-1-HWY_AVX2-HWY_EMU128-HWY_SCALAR

# configure_with_clang DIR FLAGS [CMAKE_ARG...]: for the linter and the sanitizers, so with
# assertions on. Clang takes the toolchain's standard library.
configure_with_clang() {
  use_toolchain
  use_environment lint
  local flags=(--no-default-config "--gcc-toolchain=$TOOLCHAIN" "--sysroot=$(c++ -print-sysroot)"
    "--target=$(c++ -dumpmachine)" -O1 -gline-tables-only -fno-omit-frame-pointer
    -fno-sanitize-recover=all -isystem "$TOOLCHAIN/include"
    -include "$ROOT/cmake/uninstrumented_libraries.h")
  # Highway's scalar fallback compiles far faster than its emulated vectors.
  flags+=(-DHWY_BROKEN_EMU128=1)
  COMPILER=$CACHE/lint/bin/clang++ configure "$1" -DCMAKE_BUILD_TYPE=None \
    "-DCMAKE_CXX_FLAGS=${flags[*]} $2" "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath,$TOOLCHAIN/lib" "${@:3}"
}

# build DIR TARGET...
build() { cmake --build "$1" --parallel "$JOBS" --target "${@:2}" >&2; }

build_programs() {
  configure "$BUILD"
  build "$BUILD" adaptpool adaptpool-server
}

# run_ctest DIR [CTEST_ARG...]
run_ctest() {
  ctest --test-dir "$1" --parallel "$JOBS" --output-on-failure --no-tests=error --progress "${@:2}"
}
