# Builds what users install, into build/package.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/bundle.sh

PACKAGES=$BUILD/package

require_debian_12() {
  if ! on_debian_12 || in_conda_environment; then
    die "this package is built on Debian 12, outside any conda environment"
  fi
}

# Both programs, on Debian's own libraries.
package_deb() {
  require_debian_12
  install_packages dpkg-dev file
  build_programs
  rm -f "$PACKAGES"/*.deb
  cpack --config "$BUILD/CPackConfig.cmake" -B "$PACKAGES"
}

# The Python package, with its libraries.
package_wheel() {
  require_debian_12
  build_wheel tests
  use_environment tests
  rm -f "$PACKAGES"/*.whl
  auditwheel repair --wheel-dir "$PACKAGES" "$WHEEL"
}

# Both programs, with the image's libraries. No owner, time or order of this machine's goes in.
package_archive() {
  build_bundle
  local version name
  version=$("$BUNDLE/bin/adaptpool-server" --version)
  name=adaptpool-${version##* }-linux-$(uname -m)
  rm -f "$PACKAGES"/*.tar.gz
  tar --create --directory "$BUNDLE" --transform "s/^\./$name/" --sort=name --mtime=2000-01-01Z \
    --owner=0 --group=0 --numeric-owner . | gzip --no-name >"$BUNDLE.tar.gz"
  mv "$BUNDLE.tar.gz" "$PACKAGES/$name.tar.gz"
  say "Made $PACKAGES/$name.tar.gz"
}

mkdir -p "$PACKAGES"
(($#)) || has_or_skips micromamba "the archive" || set -- deb wheel
run_parts package "deb wheel archive" "$@"
