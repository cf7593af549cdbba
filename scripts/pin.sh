# Pins the image's and the archive's packages to the newest builds that environment.yml allows.
source "$(dirname "$0")/lib/prelude.sh"

has micromamba || die "this command needs micromamba"
require python3
# For Debian 12's glibc, whatever this machine has.
packages=$(
  CONDA_OVERRIDE_GLIBC=2.36 micromamba create --dry-run --json --yes --platform linux-64 \
    --prefix "$CACHE/unused" --file environment.yml |
    python3 -c 'import json, sys
for package in json.load(sys.stdin)["actions"]["LINK"]:
    print("  - {name}={version}={build}".format(**package))' | LC_ALL=C sort
)
cat >deploy/libraries/x86_64.yml <<END
# The exact packages of the image and the archive. ./run pin writes this from environment.yml.
channels: [conda-forge]
dependencies:
$packages
END
