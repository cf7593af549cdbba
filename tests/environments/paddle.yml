# Paddle has an environment to itself: it bundles the same math libraries as PyTorch.
channels: [conda-forge]
dependencies:
  - pip
  - python=3.12
