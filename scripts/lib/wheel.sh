# The Python package with the engine.

# build_wheel PYTHON [PIP_OPTION...]: sets WHEEL to a wheel for that Python.
build_wheel() {
  local dir=$BUILD-wheel
  use_toolchain
  rm -rf "$dir"
  # With the settings of `configure`, the engine's objects come from ccache. The toolchain's standard
  # library is newer than most machines', so it is linked in.
  local define=--config-settings=cmake.define
  CXX=$COMPILER CMAKE_BUILD_PARALLEL_LEVEL=$JOBS "$1" -m pip wheel --quiet --no-deps "${@:2}" \
    --wheel-dir "$dir/dist" "--config-settings=build-dir=$dir" "$define.ADAPTPOOL_WERROR=ON" \
    "$define.CMAKE_CXX_COMPILER_LAUNCHER=ccache" "$define.CMAKE_PREFIX_PATH=$TOOLCHAIN" \
    "$define.CMAKE_MODULE_LINKER_FLAGS=-static-libstdc++" "$ROOT" >&2
  WHEEL=$(echo "$dir"/dist/*.whl)
}

# use_wheel ENVIRONMENT: as use_environment, but until the shell exits `import adaptpool` finds the
# wheel, installed outside the checkout, and not the source.
use_wheel() {
  use_environment "$1"
  timed "the wheel" build_wheel python --no-build-isolation
  use_built_wheel
}

use_built_wheel() {
  WHEEL_SITE=$(mktemp -d)
  trap 'rm -rf "$WHEEL_SITE"' EXIT
  pip_install python --no-deps --target "$WHEEL_SITE" "$WHEEL"
  export PYTHONPATH=$WHEEL_SITE PYTEST_ADDOPTS="-o pythonpath=. ${PYTEST_ADDOPTS:-}"
}
