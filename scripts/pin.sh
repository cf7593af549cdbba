# Pins the toolchain, and so the image and the packages, to the newest builds that environment.yml
# allows.
source "$(dirname "$0")/lib/prelude.sh"

export CONDA_OVERRIDE_GLIBC=2.34 # What the archive asks of a machine, whatever this one has.
packages=$(conda_forge environment.yml --platform linux-64 | sed 's/^/  - /' | LC_ALL=C sort)
cat >deploy/libraries/x86_64.yml <<END
# The exact packages of the image and the archive. ./run pin writes this from environment.yml.
channels: [conda-forge]
dependencies:
$packages
END
