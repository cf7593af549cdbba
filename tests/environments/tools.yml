# Programs that some tests of `./run test` call the server with.
channels: [conda-forge]
dependencies:
  - grpcurl
