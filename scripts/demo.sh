# Pools the sample, or the given files, to 7x7 through a real server.
source "$(dirname "$0")/lib/prelude.sh"

inputs=("$@")
if (($# == 0)); then
  inputs=(samples/*.npy)
else
  cd "$CALLER_DIR"
fi
for input in "${inputs[@]}"; do
  [[ -e $input ]] || die "demo: there is no file $input"
done

build_programs
out=$BUILD/demo
log=$BUILD/demo-server.log
mkdir -p "$out"

: >"$log"
"$BUILD/bin/adaptpool-server" --listen 127.0.0.1:0 2>"$log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server" && say "Stopped the server"' EXIT
until address=$(grep -oE 'listening on [0-9.:]+' "$log"); do
  kill -0 "$server" 2>/dev/null || die "the server did not start: $(<"$log")"
  sleep 0.02
done
address=${address##* }
say "Started a server on $address"

# The folder is the demo's own, and may hold outputs that have no record.
command=(pool --op max2d --size 7 --indices --server "$address" --overwrite -o "$out/")
command+=(-- "${inputs[@]}")
say "adaptpool ${command[*]}"
"$BUILD/bin/adaptpool" "${command[@]}"
say "The outputs are in $out"
