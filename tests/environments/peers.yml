# What `./run test-peers` and `./run bench` run beside adaptpool. PyTorch comes
# from conda-forge, whose CPU build is a fraction of the size of PyPI's. peers.txt has the rest.
channels: [conda-forge]
dependencies:
  - pip
  - python=3.11
  - pytorch-cpu>=2.13
  - torchvision=*=cpu*
