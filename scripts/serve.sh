# Runs the server with the given flags.
source "$(dirname "$0")/lib/prelude.sh"

build_programs
cd "$CALLER_DIR"
exec "$BUILD/bin/adaptpool-server" "$@"
