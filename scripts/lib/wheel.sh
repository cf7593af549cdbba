# The Python package with the engine.

# build_wheel ENVIRONMENT: sets WHEEL to a wheel for that environment's Python. The environment is
# not on PATH meanwhile, where CMake would take a conda one's libraries for the system's.
build_wheel() {
  local dir=$BUILD-wheel-$1
  (use_environment "$1")
  use_toolchain
  # With the settings of `configure`, the engine's objects come from ccache.
  local options=("-Cbuild-dir=$dir" -Ccmake.define.ADAPTPOOL_WERROR=ON
    -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache "-Ccmake.define.CMAKE_PREFIX_PATH=$TOOLCHAIN")
  rm -rf "$dir/dist"
  CXX=${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=$JOBS "$CACHE/$1/bin/python" -m pip wheel --quiet \
    --no-build-isolation --no-deps --wheel-dir "$dir/dist" "${options[@]}" "$ROOT" >&2
  WHEEL=$(echo "$dir"/dist/*.whl)
}

# use_wheel ENVIRONMENT: as use_environment, but until the shell exits `import adaptpool` finds the
# wheel, installed outside the checkout, and not the source.
use_wheel() {
  build_wheel "$1"
  use_environment "$1"
  WHEEL_SITE=$(mktemp -d)
  trap 'rm -rf "$WHEEL_SITE"' EXIT
  python -m pip install --quiet --no-deps --target "$WHEEL_SITE" "$WHEEL" >&2
  export PYTHONPATH=$WHEEL_SITE PYTEST_ADDOPTS="-o pythonpath=. ${PYTEST_ADDOPTS:-}"
}
