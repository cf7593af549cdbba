# With oldest.txt, the lower bounds of pyproject.toml, for `./run test-peers oldest`.
channels: [conda-forge]
dependencies:
  - numpy=1.23
  - pip
  - python=3.10
  - pytorch-cpu=2.7
