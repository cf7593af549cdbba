# Everything that builds adaptpool and its C++ tests, from conda-forge. `./run` and the image take
# these from deploy/libraries, so after a change run `./run pin`.
name: adaptpool
channels: [conda-forge]
dependencies:
  - binutils
  - c-compiler
  - cxx-compiler
  - ccache
  - cmake>=3.25
  - ninja
  - patchelf
  - pkg-config
  - cli11
  - gmock
  - gtest
  - libabseil
  - libboost-devel
  - libgrpc>=1.83
  - libhwy
  - libprotobuf
  - libzip
  - nlohmann_json
  - openssl
  - prometheus-cpp
  - spdlog
  - xxhash
  - zlib
