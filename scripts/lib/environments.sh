# The environments that hold every compiler, library and tool. Each is made under $CACHE on first
# use, and brought up to date when its files change. That takes only Python and pip.

# The machine's own, which an environment on PATH would hide.
export ADAPTPOOL_PYTHON=${ADAPTPOOL_PYTHON:-$(command -v python3)}
# Packages under ~/.local must not stand in for an environment's own.
export PYTHONNOUSERSITE=1

# use_environment NAME [FILES]: puts it first on PATH. FILES.yml lists conda-forge's packages, and
# FILES.txt pip's, if any. By default FILES is tests/environments/NAME.
use_environment() {
  local prefix=$CACHE/$1 files=${2:-$ROOT/tests/environments/$1} wanted
  wanted=$(cat "$files".* | cksum)
  if [[ ! -f $prefix/.made-from || $(<"$prefix/.made-from") != "$wanted" ]]; then
    say "Preparing $prefix"
    conda_forge "$files.yml" --prefix "$prefix"
    [[ ! -f $files.txt ]] || pip_install "$prefix/bin/python" --requirement "$files.txt"
    echo "$wanted" >"$prefix/.made-from"
  fi
  export PATH=$prefix/bin:$PATH
}

# pip_install PYTHON ARG...
pip_install() { PIP_ROOT_USER_ACTION=ignore "$1" -m pip install --quiet --no-compile "${@:2}" >&2; }

# conda_forge FILE [OPTION...]: runs conda.py on the packages of an environment's .yml file.
conda_forge() {
  local installer=$CACHE/installer specs
  if [[ ! -d $installer ]]; then
    PYTHONNOUSERSITE='' "$ADAPTPOOL_PYTHON" -m pip --version &>/dev/null ||
      die "setting up needs python3 and its pip (on Debian and Ubuntu: python3-pip)"
    rm -rf "$installer.partial"
    PYTHONNOUSERSITE='' pip_install "$ADAPTPOOL_PYTHON" --only-binary :all: \
      --target "$installer.partial" 'py-rattler<0.31'
    mv "$installer.partial" "$installer"
  fi
  mapfile -t specs < <(sed -n 's/^  - //p' "$1")
  PYTHONPATH=$installer "$ADAPTPOOL_PYTHON" "$ROOT/scripts/lib/conda.py" "${@:2}" "${specs[@]}"
}
