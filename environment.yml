# Everything that builds adaptpool and its C++ tests, from conda-forge. `./run` uses these on any
# system where this environment is active. After a change, `./run pin` passes it on to the image.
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
