# Programs of `./run test-deploy`.
channels: [conda-forge]
dependencies:
  - docker-compose
  - etcd
  - kubernetes-client
  - kubernetes-server
  - prometheus
