# Uses the packages, the archive and the CMake package outside the checkout. Arguments go to pytest.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/debian-root.sh

make_debian_root
require git
bash scripts/package.sh
use_environment tests
CONDA_ENVIRONMENT=$CACHE/conda python -m pytest tests/package "$@"
