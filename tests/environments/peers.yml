# What `./run test-peers`, `./run test-load` and `./run bench` run beside adaptpool. PyTorch comes
# from conda-forge, whose CPU build is a fraction of the size of PyPI's. peers.txt has the rest.
channels: [conda-forge]
dependencies:
  - pip
  - pytorch-cpu>=2.13
  - torchvision=*=cpu*
