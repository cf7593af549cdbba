# Checks deploy/ and the metrics with the real tools. Arguments go to pytest.
source "$(dirname "$0")/lib/prelude.sh"

build_programs
require openssl
require promtool
use_environment deploy
use_environment venv
python -m pytest tests/deploy "$@"
