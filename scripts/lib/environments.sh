# The environments that tests/environments/ describes. Each is made under $CACHE on first use, and
# brought up to date when its files change.

# use_environment NAME [FILES]: puts it first on PATH. FILES.yml lists conda packages, and FILES.txt
# pip's; by default FILES is tests/environments/NAME.
use_environment() {
  local prefix=$CACHE/$1 files=${2:-$ROOT/tests/environments/$1} wanted
  wanted=$(cat "$files".* | cksum)
  if [[ ! -f $prefix/.made-from || $(<"$prefix/.made-from") != "$wanted" ]]; then
    say "Preparing $prefix"
    if [[ -f $files.yml ]]; then
      make_conda_environment "$prefix" "$files.yml"
    elif [[ ! -x $prefix/bin/pip ]]; then
      require python3
      python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
      python3 -m venv "$prefix"
    fi
    [[ ! -f $files.txt ]] || "$prefix/bin/python" -m pip install -q -r "$files.txt" >&2
    echo "$wanted" >"$prefix/.made-from"
  fi
  export PATH=$prefix/bin:$PATH
}

make_conda_environment() {
  has micromamba || die "this command needs micromamba, to install the packages of $2"
  local verb=create
  [[ ! -d $1/conda-meta ]] || verb=install
  micromamba "$verb" --quiet --yes --prefix "$1" --file "$2" >&2
}
