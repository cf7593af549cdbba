# The engine's tests, cross-compiled for AArch64 and run under QEMU.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/apt.sh

on_debian_12 || die "test-arm takes its cross compiler and QEMU from Debian 12's packages"
install_packages g++-aarch64-linux-gnu googletest qemu-user
use_toolchain

target=$CACHE/aarch64
cross=(--toolchain "$ROOT/cmake/Aarch64Toolchain.cmake" "-DCMAKE_FIND_ROOT_PATH=$target")
conda_forge tests/environments/aarch64.yml --platform linux-aarch64 --no-deps --prefix "$target"
if [[ ! -d $target/lib/cmake/GTest ]]; then
  cmake -S /usr/src/googletest -B "$target/googletest" -G Ninja -Wno-deprecated "${cross[@]}" \
    "-DCMAKE_INSTALL_PREFIX=$target" >/dev/null
  build "$target/googletest" install
fi
configure "$BUILD-arm" "${cross[@]}" "-DCMAKE_PREFIX_PATH=$target" -DADAPTPOOL_BUILD_SERVICE=OFF \
  "-DCMAKE_EXE_LINKER_FLAGS=-L$target/lib"
build "$BUILD-arm" all
run_ctest "$BUILD-arm" "$@"
