# Formats the source in place.
source "$(dirname "$0")/lib/prelude.sh"

source scripts/lib/sources.sh

require clang-format-22
use_environment venv
sources '*.h' '*.cc' | xargs -0 clang-format-22 -i
buf format --write proto
ruff check --quiet --select I --fix
ruff format --quiet
if has_or_skips gofmt "the Go source"; then
  sources '*.go' | xargs -0 gofmt -w
fi
if has_or_skips npm "the TypeScript source"; then
  scripts/lint-node --fix
fi
