# Triton's client has an environment to itself, since it holds back protobuf.
channels: [conda-forge]
dependencies:
  - pip
  - python=3.12
