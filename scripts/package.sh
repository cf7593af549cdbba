# Builds a Debian package of both programs, on Debian's own libraries, and a wheel that carries its
# own.
source "$(dirname "$0")/lib/prelude.sh"

if ! on_debian_12 || in_conda_environment; then
  die "the package is built on Debian 12, outside any conda environment"
fi
install_packages dpkg-dev file
build_programs
rm -rf "$BUILD/package"
cpack --config "$BUILD/CPackConfig.cmake" -B "$BUILD/package"
build_wheel venv
use_environment venv
auditwheel repair --wheel-dir "$BUILD/package" "$WHEEL"
