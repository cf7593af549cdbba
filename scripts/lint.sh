# Every linter, on all code, tests included.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/sources.sh

lint_format() {
  require clang-format-22
  sources '*.h' '*.cc' | xargs -0 clang-format-22 --dry-run --Werror
}

# Version 22 does not walk system headers, which makes it several times faster than older ones.
lint_cpp() {
  require clang-tidy-22
  install_packages libclang-rt-22-dev # For the fuzzers' header.
  install_packages python3-dev
  configure build-lint -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
    -DADAPTPOOL_BUILD_BENCH=ON -DADAPTPOOL_BUILD_FUZZERS=ON -DADAPTPOOL_BUILD_PYTHON=ON
  ninja -C build-lint -t targets all | grep -o '^[^/][^:]*\.pb\.h' | xargs ninja -C build-lint --quiet
  run-clang-tidy-22 -p build-lint -j "$JOBS" -quiet -source-filter '^(?!.*(\.pb\.cc$|/nanobind/))' |
    sed -E '/^$|warnings? generated|^Running clang-tidy/d; s/ [^ ]*clang-tidy-22 .* / /'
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
  mypy client/python/src samples
}

lint_go() { scripts/lint-go; }

lint_node() { scripts/lint-node; }

lint_shell() {
  require shellcheck
  sources run .ci/run scripts '*.sh' | xargs -0 shellcheck
}

lint_docker() { hadolint deploy/Dockerfile; }

use_environment venv
run_parts lint "format proto stubs python go node shell docker cpp" "$@"
