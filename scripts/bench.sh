# The benchmarks. After a single suite's name, options go to that suite.
source "$(dirname "$0")/lib/prelude.sh"

suites=()
while (($#)) && [[ $1 != -* ]]; do
  [[ -f tests/bench/$1.py ]] || die "bench: there is no suite '$1'"
  suites+=("$1")
  shift
done
((${#suites[@]})) || suites=(engine everyday training wire shared_memory idle files rasters pyramids clients triton)

configure "$BUILD" -DADAPTPOOL_BUILD_BENCH=ON
build "$BUILD" adaptpool adaptpool-server tests/bench/all
use_environment tests # For Go and Node.
use_wheel peers
mkdir -p "$BUILD/bench"
for suite in "${suites[@]}"; do
  say "bench $suite"
  (
    [[ $suite != pyramids ]] || use_environment images # It has the same Python.
    [[ $suite != triton ]] || use_environment pytriton
    python -m "tests.bench.$suite" "$@"
  )
done
