# The formatters, the linters and the stubs' generator, and the Clang of the sanitizers and fuzzers.
# lint.txt has the rest. mypy is in tests.txt, beside the packages whose types it reads.
channels: [conda-forge]
dependencies:
  - clang-tools=22
  - clangxx=22
  - compiler-rt=22
  - llvm-tools=22
  - pip
  - python=3.12
  - shellcheck
