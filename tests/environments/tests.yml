# What `./run test` needs beside the toolchain, and most other commands too. tests.txt has the rest.
channels: [conda-forge]
dependencies:
  - curl
  - git
  - go-nocgo>=1.25
  - grpcurl
  - nodejs=20
  - pip
  - python=3.12
  - strace
