# The part of peers.yml that `./run test-peers sample` needs, so that CI installs little.
channels: [conda-forge]
dependencies:
  - pip
  - pytorch-cpu>=2.13
