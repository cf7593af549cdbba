# Runs the libFuzzer targets of tests/fuzz. Corpora, logs and findings stay in build-fuzz/runs.
source "$(dirname "$0")/lib/prelude.sh"

seconds=${1:-600}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || die "fuzz: '$seconds' is not a number of seconds"

configure_with_clang build-fuzz "-fsanitize=fuzzer-no-link,address,undefined $FEW_SIMD_TARGETS" \
  -DADAPTPOOL_BUILD_FUZZERS=ON -DADAPTPOOL_BUILD_TESTS=OFF
build build-fuzz fuzzers

targets=("${@:2}")
((${#targets[@]})) || targets=(build-fuzz/fuzz/*)

fuzz() {
  local name=${2##*/}
  # By default inputs grow so slowly that a short run never reaches a whole request's length.
  local run=build-fuzz/runs/$name options=(-len_control=0)
  mkdir -p "$run/corpus"
  [[ ! -d tests/fuzz/$name.seeds ]] || cp "tests/fuzz/$name.seeds"/* "$run/corpus"
  [[ ! -f tests/fuzz/$name.dict ]] || options+=("-dict=tests/fuzz/$name.dict")
  if "build-fuzz/fuzz/$name" -max_total_time="$1" -timeout=25 -artifact_prefix="$run/" \
    "${options[@]}" "$run/corpus" >"$run/log" 2>&1; then
    echo "$name: no finding. $(grep '^Done' "$run/log")"
  else
    tail -n 60 "$run/log"
    echo "$name: FAILED; see $run"
    return 1
  fi
}
export -f fuzz

say "Fuzzing ${targets[*]##*/} for $seconds s each, $JOBS at a time"
printf '%s\n' "${targets[@]}" | xargs -P "$JOBS" -n 1 bash -c 'fuzz "$@"' fuzz "$seconds"
