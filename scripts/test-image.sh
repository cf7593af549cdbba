# Builds deploy/Dockerfile, runs the C++ tests in it, and serves from it. Arguments go to pytest.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/debian-root.sh

# import_base IMAGE [PROGRAM]: makes IMAGE from the local Debian root, unless it is there.
import_base() {
  ! buildah inspect --type image "$1" &>/dev/null || return 0
  local container
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$DEBIAN_ROOT" /
  (($# == 1)) || buildah add --quiet "$container" "$(realpath "$2")" "/usr/local/bin/${2##*/}"
  buildah config --env PATH=/usr/local/bin:/usr/bin:/bin "$container"
  buildah commit --quiet --rm --format docker "$container" "$1"
}

if docker info &>/dev/null; then
  export IMAGE_ENGINE=docker
  build_image() { docker build --file deploy/Dockerfile "$@" .; }
else
  # Buildah in a chroot, on base images made here: this needs no daemon and no image registry.
  export IMAGE_ENGINE=buildah BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
  has micromamba || die "test-image needs a running Docker engine, or else micromamba"
  make_debian_root
  require buildah
  require ip iproute2
  require ps procps
  import_base localhost/adaptpool-runtime-base
  import_base localhost/adaptpool-builder-base "$(command -v micromamba)"
  build_image() {
    local certificates=/etc/ssl/certs/ca-certificates.crt
    buildah build --file deploy/Dockerfile --format docker --layers --pull-never \
      --build-arg BUILDER_IMAGE=localhost/adaptpool-builder-base \
      --build-arg RUNTIME_IMAGE=localhost/adaptpool-runtime-base \
      --volume "$certificates:$certificates:ro" "$@" .
  }
fi

export IMAGE=localhost/adaptpool:test
build_image --target test --tag localhost/adaptpool-tests
build_image --tag "$IMAGE"

build_programs
use_environment tests
python -m pytest tests/image "$@"
