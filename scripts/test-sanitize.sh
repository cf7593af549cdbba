# The C++ tests, and the server's of shared memory and inference, under the sanitizers.
source "$(dirname "$0")/lib/prelude.sh"

sanitize_address() {
  configure_with_clang build-asan -fsanitize=address,undefined
  build build-asan all
  export UBSAN_OPTIONS=print_stacktrace=1
  run_ctest build-asan
  use_environment tests
  ADAPTPOOL_BUILD_DIR=$ROOT/build-asan python -m pytest tests/server/{inference,shared_memory}
}

# TSan cannot see into a prebuilt gRPC, so it runs the tests that do not need it.
sanitize_thread() {
  configure_with_clang build-tsan "-fsanitize=thread $FEW_SIMD_TARGETS"
  build build-tsan core_test admission_test
  run_ctest build-tsan --label-regex '^(core|admission)$'
}

run_parts sanitize "address thread" "$@"
