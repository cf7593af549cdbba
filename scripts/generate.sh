# Regenerates the Python, Go and TypeScript stubs from proto/. With --check it changes nothing, and
# fails if the committed ones differ.
source "$(dirname "$0")/lib/prelude.sh"

use_environment lint
use_environment tests

plugins=$BUILD/protoc-plugins
go -C client/go build -o "$plugins/" google.golang.org/protobuf/cmd/protoc-gen-go
[[ -x $plugins/protoc-gen-go-grpc ]] ||
  GOBIN=$plugins go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
scripts/build-node --dependencies
PATH=$plugins:$ROOT/client/node/node_modules/.bin:$PATH

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
python=$out/client/python/src
node=$out/client/node/src/gen
mkdir -p "$python" "$node" "$out/client/go"
"$CACHE/lint/bin/python" -m grpc_tools.protoc -I proto \
  --python_out="$python" --pyi_out="$python" --grpc_python_out="$python" \
  --go_out=module=adaptpool:"$out" --go-grpc_out=module=adaptpool:"$out" \
  --es_out=target=ts:"$node" \
  proto/adaptpool/v1/pooling.proto

if [[ ${1:-} != --check ]]; then
  cp -R "$out/client" .
  exit
fi
find "$out" -type f | while read -r stub; do
  cmp -s "$stub" "${stub#"$out"/}" || die "${stub#"$out"/} is stale: run ./run generate"
done
