# Builds the two programs on the image's libraries, whose gRPC is years newer than Debian 12's, and
# runs the tests that depend on gRPC.
source "$(dirname "$0")/lib/prelude.sh"

require openssl
(
  use_environment conda
  export CONDA_PREFIX=$CACHE/conda
  # The SIMD kernels are not what is under test, and would take most of the time to compile.
  configure build-conda -DCMAKE_BUILD_TYPE=None -DADAPTPOOL_BUILD_TESTS=OFF -DADAPTPOOL_WERROR=OFF \
    "-DCMAKE_CXX_FLAGS=-O1 -DNDEBUG -DHWY_COMPILE_ONLY_SCALAR"
  build build-conda adaptpool adaptpool-server
)
use_environment tools
use_environment venv
ADAPTPOOL_BUILD_DIR=$ROOT/build-conda \
  python -m pytest tests/server --ignore=tests/server/test_under_load.py \
  tests/client/cli/test_{pool,server_limits,subcommands}.py "$@"
