# The engine's tests, cross-compiled for AArch64 and run under QEMU.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/apt.sh

on_debian_12 || die "test-arm takes its AArch64 libraries from Debian 12's packages"
install_packages g++-aarch64-linux-gnu qemu-user

libraries=(libabsl-dev libabsl20220623 libgmock-dev libgtest-dev libhwy-dev libhwy1)
sysroot=$CACHE/sysroot-arm64

# APT gets its own lists and status here, so the host never learns of a second architecture.
unpack_libraries() {
  local apt=$sysroot/apt package
  local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$apt"
    -o Dir::State::status=/dev/null -o Dir::Cache="$apt" -o APT::Sandbox::User="$(id -un)")
  rm -rf "$sysroot"
  mkdir -p "$apt/lists/partial"
  apt-get "${options[@]}" update || true
  (cd "$apt" && apt-get "${options[@]}" download "${libraries[@]}")
  for package in "$apt"/*.deb; do
    dpkg-deb --extract "$package" "$sysroot"
  done
  rm -rf "$apt"
  echo "${libraries[*]}" >"$sysroot/.made-from"
}

if ! grep -qsxF "${libraries[*]}" "$sysroot/.made-from"; then
  say "Unpacking AArch64 libraries into $sysroot"
  unpack_libraries
fi
configure build-arm --toolchain "$ROOT/cmake/Aarch64Toolchain.cmake" \
  "-DCMAKE_FIND_ROOT_PATH=$sysroot" -DADAPTPOOL_BUILD_SERVICE=OFF
build build-arm all
run_ctest build-arm "$@"
