# Formats the source in place.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/sources.sh

sources '*.h' '*.cc' | xargs -0 clang-format -i
buf format --write proto
ruff check --quiet --select I --fix
ruff format --quiet
sources '*.go' | xargs -0 gofmt -w
prettier --write
