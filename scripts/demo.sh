# Pools the sample, or the given files, to 7x7 through a real server, which reads them for itself.
source "$(dirname "$0")/lib/prelude.sh"

inputs=("$@")
if (($# == 0)); then
  inputs=(samples/*.npy)
else
  cd "$CALLER_DIR"
fi
declare -A folders
sources=()
for input in "${inputs[@]}"; do
  [[ -e $input ]] || die "demo: there is no file $input"
  folder=$input
  [[ -d $folder ]] || folder=$(dirname -- "$input")
  [[ -n ${folders[$folder]:-} ]] || sources+=("--source=in${#sources[@]}=$folder")
  folders[$folder]=1
done

build_programs
out=$BUILD/demo
log=$BUILD/demo-server.log
mkdir -p "$out"

# Whoever may call the server may read its sources, so its socket is in a folder of this user's.
private=$(mktemp -d)
address=unix:$private/socket
: >"$log"
"$BUILD/bin/adaptpool-server" --listen "$address" "${sources[@]}" 2>"$log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server" && say "Stopped the server"; rm -r "$private"' EXIT
until grep -q 'listening on' "$log"; do
  kill -0 "$server" 2>/dev/null || die "the server did not start: $(<"$log")"
  sleep 0.02
done
say "Started a server on $address"

# The folder is the demo's own, and may hold outputs that have no record.
command=(pool --op max2d --size 7 --indices --server "$address" "${sources[@]}")
command+=(--overwrite -o "$out/" -- "${inputs[@]}")
say "adaptpool ${command[*]}"
"$BUILD/bin/adaptpool" "${command[@]}"
say "The outputs are in $out"
