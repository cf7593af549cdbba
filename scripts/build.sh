# Builds the two programs.
source "$(dirname "$0")/lib/prelude.sh"

build_programs
