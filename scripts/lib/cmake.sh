# Configuring, building and testing with CMake.

BUILD_PACKAGES=(
  ccache cmake g++ ninja-build pkg-config
  libabsl-dev libboost-dev libcli11-dev libgmock-dev libgrpc++-dev libgtest-dev libhwy-dev
  libprotobuf-dev libspdlog-dev libssl-dev libtbb-dev libxxhash-dev libzip-dev nlohmann-json3-dev
  prometheus-cpp-dev protobuf-compiler protobuf-compiler-grpc zlib1g-dev
  # The CMake files of libzip fail without these.
  zipcmp zipmerge ziptool
)

# configure DIR [CMAKE_ARG...]
configure() {
  local dir=$1 first_time=() log
  shift
  in_conda_environment || install_packages "${BUILD_PACKAGES[@]}"
  if [[ ! -f $dir/build.ninja ]]; then
    # Most of a file's compile time is gRPC's headers, which a unity build parses once per batch.
    first_time=(-G Ninja -DCMAKE_UNITY_BUILD=ON)
    ! has ccache || first_time+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
    ! in_conda_environment || first_time+=("-DCMAKE_PREFIX_PATH=$CONDA_PREFIX")
  elif (($# == 0)); then
    return
  fi
  log=$(cmake -S "$ROOT" -B "$dir" ${first_time[@]+"${first_time[@]}"} "$@" 2>&1) && return
  echo "$log" >&2
  if on_debian_12 || in_conda_environment; then
    die "CMake could not configure $dir"
  fi
  rm -f "$dir/CMakeCache.txt"
  die "adaptpool's libraries are missing. Get them from conda-forge, then try again:
    conda env create --file environment.yml && conda activate adaptpool
or install your system's equivalents of Debian's: ${BUILD_PACKAGES[*]}"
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
