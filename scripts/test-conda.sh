# Builds the two programs as the image has them, whose gRPC is years newer than Debian 12's, and
# runs the tests that depend on gRPC.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/bundle.sh

require openssl
# The SIMD kernels are not what is under test, and would take most of the time to compile.
CMAKE_BUILD_TYPE=None CXXFLAGS="-O1 -DNDEBUG -DHWY_COMPILE_ONLY_SCALAR" build_bundle
use_environment tools
use_environment venv
ADAPTPOOL_BUILD_DIR=$BUNDLE \
  python -m pytest tests/server --ignore=tests/server/test_under_load.py \
  tests/client/cli/test_{pool,server_limits,subcommands}.py "$@"
