# Tests under the sanitizers.
source "$(dirname "$0")/lib/prelude.sh"

# What CI runs: the server's tests under ASan, with the engine as it always is.
sanitize_server() {
  configure "$BUILD-asan-server" -DADAPTPOOL_SANITIZE_SERVICE=ON -DADAPTPOOL_BUILD_TESTS=OFF
  build "$BUILD-asan-server" adaptpool-server
  # Some tests bound the server's memory, in which ASan would hold 256 MiB of freed blocks.
  ASAN_OPTIONS=quarantine_size_mb=16 ADAPTPOOL_BUILD_DIR=$BUILD-asan-server \
    run_pytest tests/server --ignore=tests/server/test_under_load.py
}

sanitize_address() {
  configure_with_clang build-asan -fsanitize=address,undefined
  build build-asan all
  export UBSAN_OPTIONS=print_stacktrace=1
  LSAN_OPTIONS=suppressions=$ROOT/tests/support/leaks.supp run_ctest build-asan
  use_environment tests # Clang's environment has hidden its Python.
  ADAPTPOOL_BUILD_DIR=$ROOT/build-asan run_pytest tests/server/{inference,shared_memory}
}

# TSan cannot see into a prebuilt gRPC, so it runs the tests that do not need it.
sanitize_thread() {
  configure_with_clang build-tsan "-fsanitize=thread $FEW_SIMD_TARGETS"
  build build-tsan core_test admission_test
  run_ctest build-tsan --label-regex '^(core|admission)$'
}

use_environment tests
(($#)) || set -- address thread
run_parts sanitize "address thread server" "$@"
