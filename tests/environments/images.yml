# The tools of microscopy and mapping, for `./run test-peers images` and `./run bench pyramids`.
# images.txt has the rest.
channels: [conda-forge]
dependencies:
  - pip
  - python=3.11
