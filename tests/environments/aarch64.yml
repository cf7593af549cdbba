# The libraries that `./run test-arm` links. Debian 12's are too old.
channels: [conda-forge]
dependencies:
  - libabseil
  - libgcc
  - libhwy>=1.3
  - libstdcxx
