# The quick tests, which CI runs.
source "$(dirname "$0")/lib/prelude.sh"

test_cpp() { run_ctest "$BUILD"; }

# The tests of the programs and of the Python, Go and TypeScript clients.
test_python() {
  require openssl
  require strace
  if ! has grpcurl && has micromamba; then
    use_environment tools
  fi
  use_environment venv
  python -m pytest tests --ignore=tests/{bench,client/python,deploy,image,load,package,peers}
}

# The Python package, as a user has it.
test_wheel() {
  use_wheel venv
  python -m pytest tests/client/python
}

configure "$BUILD"
build "$BUILD" all
run_parts test "cpp python wheel" "$@"
