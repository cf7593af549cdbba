# System packages, which only some slow suites need. They are installed on Debian 12; elsewhere the
# scripts say what is missing.

on_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif has sudo; then
    sudo "$@"
  else
    die "run this as root, then try again: $*"
  fi
}

install_packages() {
  on_debian_12 || return 0
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  # One unreachable source of the user's should not stop an install from the others.
  as_root apt-get update -qq >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# require PROGRAM [PACKAGE...]: the packages default to the program's name.
require() {
  local program=$1
  (($# == 1)) || shift
  has "$program" || install_packages "$@"
  has "$program" || die "$program is not installed (on Debian 12 it comes from: $*)"
}
