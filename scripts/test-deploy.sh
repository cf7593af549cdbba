# Checks deploy/ and the metrics with the real tools. Arguments go to pytest.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/apt.sh

# conda-forge's Prometheus lacks promtool. Debian's has it, but installing that starts a service.
unpack_promtool() {
  on_debian_12 || die "promtool is not installed"
  local folder=$CACHE/promtool
  if [[ ! -x $folder/promtool ]]; then
    mkdir -p "$folder"
    as_root apt-get update -qq || true
    (cd "$folder" && apt-get download -qq prometheus)
    dpkg-deb --fsys-tarfile "$folder"/prometheus_*.deb |
      tar -x -C "$folder" --strip-components=3 ./usr/bin/promtool
    rm "$folder"/prometheus_*.deb
  fi
  PATH=$folder:$PATH
}

build_programs
has promtool || unpack_promtool
use_environment deploy
use_environment tests
python -m pytest tests/deploy "$@"
