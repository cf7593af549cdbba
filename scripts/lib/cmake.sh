# Configuring, building and testing with CMake.

# The image's compiler and libraries.
TOOLCHAIN=$CACHE/conda
use_toolchain() { use_environment conda "deploy/libraries/$(uname -m)"; }

# Checkouts share their objects.
export CCACHE_BASEDIR=$ROOT

# configure DIR [CMAKE_ARG...]
configure() {
  local dir=$1 log
  shift
  use_toolchain
  (($#)) || [[ ! -f $dir/build.ninja ]] || return 0
  # Most of a file's compile time is gRPC's headers, which a unity build parses once per batch.
  log=$(cmake -S "$ROOT" -B "$dir" -G Ninja -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "-DCMAKE_PREFIX_PATH=$TOOLCHAIN" "$@" 2>&1) ||
    die "CMake could not configure $dir:"$'\n'"$log"
}

# Instrumented kernels are slow to compile, so a suite that is not about them takes AVX2 and scalar.
export FEW_SIMD_TARGETS=-DHWY_DISABLED_TARGETS=HWY_AVX3+HWY_SSE4+HWY_SSSE3

# configure_with_clang DIR FLAGS [CMAKE_ARG...]: for sanitizers, so with assertions on.
configure_with_clang() {
  install_packages clang-16 libclang-rt-16-dev llvm-16
  require clang++-16 clang-16
  # Highway's scalar fallback, which GCC 12 also gets, compiles far faster than its emulated vectors.
  local flags="-O1 -gline-tables-only -fno-omit-frame-pointer -DHWY_BROKEN_EMU128=1"
  configure "$1" -DCMAKE_C_COMPILER=clang-16 -DCMAKE_CXX_COMPILER=clang++-16 \
    -DCMAKE_BUILD_TYPE=None \
    "-DCMAKE_CXX_FLAGS=$flags -fno-sanitize-recover=all $2" \
    "${@:3}"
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
