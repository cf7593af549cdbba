# Overload, faults and a soak, against servers on loopback. Arguments go to pytest.
source "$(dirname "$0")/lib/prelude.sh"

configure "$BUILD"
build "$BUILD" all
use_wheel tests
python -m pytest tests/load "$@"
