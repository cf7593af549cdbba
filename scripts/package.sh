# Builds what users install, into build/package.
source "$(dirname "$0")/lib/prelude.sh"

PACKAGES=$BUILD/package
STAGE=$BUILD/stage

# bundle FOLDER: puts both programs and their libraries there, under an emptied $STAGE. Sets VERSION.
bundle() {
  build_programs
  rm -rf "$STAGE"
  mkdir -p "$(dirname "$1")"
  deploy/bundle.sh "$TOOLCHAIN" "$BUILD" "$1" >&2
  VERSION=$("$1/bin/adaptpool-server" --version)
  VERSION=${VERSION##* }
}

# pack FOLDER PATH...: prints a .tar.gz. No owner, time or order of this machine's goes in.
pack() {
  tar --create --sort=name --mtime=2000-01-01Z --owner=0 --group=0 --numeric-owner \
    --mode=u=rwX,go=rX --directory "$@" | gzip --no-name
}

package_archive() {
  bundle "$STAGE/bundle"
  local name
  name=adaptpool-$VERSION-linux-$(uname -m)
  mv "$STAGE/bundle" "$STAGE/$name"
  pack "$STAGE" "$name" >"$STAGE/$name.tar.gz"
  rm -f "$PACKAGES"/*.tar.gz
  mv --verbose "$STAGE/$name.tar.gz" "$PACKAGES"
}

# The archive's files under /usr/lib/adaptpool. A .deb is an `ar` of three, so this needs no dpkg.
package_deb() {
  local usr=$STAGE/root/usr architecture name
  bundle "$usr/lib/adaptpool"
  mv "$usr/lib/adaptpool/share" "$usr"
  mkdir "$usr/bin"
  ln --symbolic --relative "$usr"/lib/adaptpool/bin/* "$usr/bin"
  architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  name=adaptpool_${VERSION}_$architecture.deb

  cd "$STAGE"
  cat >control <<END
Package: adaptpool
Version: $VERSION
Architecture: $architecture
Maintainer: The adaptpool project
Section: science
Priority: optional
Depends: libc6 (>= 2.34)
Description: Adaptive pooling as a gRPC service
 The server, and a command that pools tensor files.
END
  echo 2.0 >debian-binary
  pack . ./control >control.tar.gz
  pack root . >data.tar.gz
  ar rcD "$name" debian-binary control.tar.gz data.tar.gz
  rm -f "$PACKAGES"/*.deb
  mv --verbose "$name" "$PACKAGES"
}

# One wheel serves Python 3.12 and later. If this machine's Python is older, it gets its own too.
package_wheel() {
  use_environment tests
  rm -f "$PACKAGES"/*.whl
  build_wheel python --no-build-isolation
  auditwheel repair --wheel-dir "$PACKAGES" "$WHEEL"
  if [[ $("$ADAPTPOOL_PYTHON" --version) == "Python 3.1"[01].* ]]; then
    PYTHONNOUSERSITE='' build_wheel "$ADAPTPOOL_PYTHON"
    auditwheel repair --wheel-dir "$PACKAGES" "$WHEEL"
  fi
}

mkdir -p "$PACKAGES"
run_parts package "deb wheel archive" "$@"
