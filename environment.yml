# Everything that builds adaptpool and its C++ tests, from conda-forge. The container image is built
# on these, and `./run` uses them on any system where this environment is active.
name: adaptpool
channels: [conda-forge]
dependencies:
  - binutils
  - c-compiler
  - cxx-compiler
  - ccache
  - cmake>=3.25
  - ninja
  - pkg-config
  - cli11
  - gmock
  - gtest
  - libabseil
  - libboost-headers
  - libgrpc>=1.83
  - libhwy
  - libprotobuf
  - libzip
  - nlohmann_json
  - openssl
  - prometheus-cpp
  - spdlog
  - tbb-devel
  - xxhash
  - zlib
