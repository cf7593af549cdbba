# Uses the Debian package and the CMake package from outside the checkout. Arguments go to pytest.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/debian-root.sh

make_debian_root
require git
bash scripts/package.sh
use_environment venv
python -m pytest tests/package "$@"
