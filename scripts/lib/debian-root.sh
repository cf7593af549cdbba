# A minimal Debian 12 in $DEBIAN_ROOT, to stand for a fresh machine or a public base image.

source scripts/lib/apt.sh

export DEBIAN_ROOT=$CACHE/rootfs

make_debian_root() {
  ((EUID == 0)) || die "this command makes and enters a chroot, so it has to run as root"
  [[ ! -d $DEBIAN_ROOT ]] || return 0
  require debootstrap
  say "Making $DEBIAN_ROOT"
  rm -rf --one-file-system "$DEBIAN_ROOT.partial"
  mkdir -p "$CACHE"
  debootstrap --variant=minbase bookworm "$DEBIAN_ROOT.partial" >/dev/null
  chroot "$DEBIAN_ROOT.partial" apt-get clean
  mv "$DEBIAN_ROOT.partial" "$DEBIAN_ROOT"
}
