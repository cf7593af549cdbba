# Uses the packages, the archive and the CMake package outside the checkout, and the last commit on a
# fresh machine. Arguments go to pytest.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/debian-root.sh

make_debian_root
install_packages g++
use_environment tests
bash scripts/package.sh
use_toolchain
CONDA_ENVIRONMENT=$TOOLCHAIN python -m pytest tests/package "$@"
