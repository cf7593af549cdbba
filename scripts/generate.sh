# Regenerates the clients' stubs. With --check, fails if the committed ones are stale.
source "$(dirname "$0")/lib/prelude.sh"

install_packages protobuf-compiler protobuf-compiler-grpc libprotobuf-dev
scripts/generate-stubs "$@"
