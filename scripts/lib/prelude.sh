# Sourced first by every script. Leaves the shell in the project's root; CALLER_DIR is where it was.
# shellcheck disable=SC2034  # The scripts use these variables.
set -euo pipefail

CALLER_DIR=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
ROOT=$PWD
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/adaptpool
JOBS=${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}
BUILD=${ADAPTPOOL_BUILD_DIR:-build}
[[ $BUILD == /* ]] || BUILD=$ROOT/$BUILD
export ADAPTPOOL_BUILD_DIR=$BUILD

say() { echo "==> $*" >&2; }

die() {
  echo "run: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# say_time LABEL START
say_time() { say "$1 took $((SECONDS - $2)) s"; }

# timed LABEL COMMAND...
timed() {
  local start=$SECONDS
  "${@:2}"
  say_time "$1" "$start"
}

# run_parts PREFIX "DEFAULT..." [PART...]: calls the function PREFIX_PART for each part. A failure
# ends its own part only, so that one run reports them all.
run_parts() {
  local prefix=$1 known=$2 first_start=$SECONDS start part failed=()
  shift 2
  # shellcheck disable=SC2086  # A list of words.
  (($#)) || set -- $known
  for part; do
    [[ " $known " == *" $part "* ]] || die "$prefix: there is no '$part'; choose from: $known"
  done
  for part; do
    say "$prefix $part"
    start=$SECONDS
    # Not `if` or `||`, which would turn errexit off inside the function.
    set +e
    (
      set -e
      "${prefix}_$part"
    )
    # shellcheck disable=SC2181
    (($? == 0)) || failed+=("$part")
    set -e
    say_time "$prefix $part" "$start"
  done
  say_time "$prefix" "$first_start"
  ((${#failed[@]} == 0)) || die "$prefix failed: ${failed[*]}"
}

# run_pytest ARG...: most tests wait on a server, so there are more workers than CPUs. The tests of
# one file stay in one worker, and may share a folder.
run_pytest() {
  python -m pytest --numprocesses "$((JOBS < 8 ? JOBS + 1 : 8))" --dist loadfile "$@"
}

source scripts/lib/environments.sh
source scripts/lib/cmake.sh
source scripts/lib/wheel.sh
