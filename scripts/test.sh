# The quick tests, which CI runs.
source "$(dirname "$0")/lib/prelude.sh"

test_cpp() { run_ctest "$BUILD"; }

# The tests of the programs and of the Python, Go and TypeScript clients.
test_python() {
  run_pytest tests --ignore=tests/{bench,client/python,deploy,image,load,package,peers}
}

# The Python package, as a user has it.
test_wheel() {
  use_wheel tests
  run_pytest tests/client/python
}

use_environment tests
configure "$BUILD"
timed "the build" build "$BUILD" all
run_parts test "cpp python wheel" "$@"
