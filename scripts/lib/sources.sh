# Which files the formatters and linters see.

require git

# sources PATTERN...: the hand-written files that match, committed or not, each ended by a NUL.
sources() {
  local file
  git ls-files -z --cached --others --exclude-standard -- "$@" ':!*.pb.go' |
    while IFS= read -r -d '' file; do
      [[ ! -f $file ]] || printf '%s\0' "$file"
    done
}
