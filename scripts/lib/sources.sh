# The formatters and linters, and the files that they see.

# sources PATTERN...: the hand-written files that match, committed or not, each ended by a NUL.
sources() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" ':!*.pb.go' |
    while IFS= read -r -d '' file; do
      [[ ! -f $file ]] || printf '%s\0' "$file"
    done
}

# on_typescript PROGRAM [ARG...]: runs one of the TypeScript client's tools on it and its tests.
on_typescript() {
  scripts/build-node --dependencies
  "client/node/node_modules/.bin/$1" "${@:2}" client/node/{src/*.ts,*.mjs} tests/client/node/*.mjs
}

prettier() { on_typescript prettier --print-width 100 --log-level warn "$@"; }

use_environment lint
use_environment tests
