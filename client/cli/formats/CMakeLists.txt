find_package(libzip CONFIG REQUIRED)

# The parsers of other people's files stand apart, so that they can be fuzzed without gRPC.
adaptpool_layer(
  adaptpool_cli_formats
  bytes.cc
  npy.cc
  npz.cc
  row_major.cc
  safetensors.cc
  tensor_file.cc
  zip_archive.cc)
target_link_libraries(
  adaptpool_cli_formats
  PUBLIC adaptpool::core absl::function_ref absl::strings
  PRIVATE libzip::zip nlohmann_json::nlohmann_json)
