# A real Triton for `./run bench triton`. Its Python models need NumPy 1.
channels: [conda-forge]
dependencies:
  - numpy<2
  - pip
  - python=3.11
  - pytorch-cpu
