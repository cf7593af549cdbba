# Every linter, on all code, tests included.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/sources.sh

lint_format() { sources '*.h' '*.cc' | xargs -0 clang-format --dry-run --Werror; }

# Parsing the libraries' headers takes most of the time, so each target is one unity source. The
# kernels are the same source for every SIMD target, and are checked for one.
lint_cpp() {
  local dir=$BUILD-lint one_target=-DHWY_COMPILE_ONLY_STATIC
  [[ $(uname -m) != x86_64 ]] || one_target+=" -march=haswell -maes"
  configure_with_clang "$dir" "$one_target" -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DADAPTPOOL_BUILD_BENCH=ON -DADAPTPOOL_BUILD_FUZZERS=ON -DADAPTPOOL_BUILD_PYTHON=ON \
    "-DPython_EXECUTABLE=$CACHE/tests/bin/python"
  ninja -C "$dir" -t targets all | grep -o '^[^/][^:]*\.pb\.h' | xargs ninja -C "$dir" --quiet
  run-clang-tidy -p "$dir" -j "$JOBS" -quiet -source-filter '^(?!.*(\.pb\.cc$|nanobind))' |
    sed -E '/^$|warnings? generated|^Running clang-tidy/d; s/ [^ ]*clang-tidy .* / /'
}

lint_proto() {
  buf lint proto --exclude-path proto/grpc,proto/inference # Their names are not ours to choose.
  buf format --diff --exit-code proto
  buf breaking proto --against proto/released.binpb
}

lint_stubs() { bash scripts/generate.sh --check; }

lint_python() {
  ruff check
  ruff format --check
  mypy client/python/src samples scripts
}

lint_go() {
  local module
  for module in client/go tests/client/go; do
    diff /dev/null <(gofmt -d "$module")
    go -C "$module" vet ./...
  done
  # Shared memory is Linux's, but the client is not.
  GOOS=windows go -C client/go vet ./...
}

lint_node() {
  scripts/build-node
  on_typescript eslint --config client/node/eslint.config.mjs --max-warnings 0
  prettier --check
}

lint_shell() { sources run .ci/run scripts/build-node '*.sh' | xargs -0 shellcheck; }

lint_docker() { hadolint deploy/Dockerfile; }

run_parts lint "format proto stubs python go node shell docker cpp" "$@"
