find_package(absl CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# Tensor files, which the command and the server both read. They can be fuzzed without gRPC.
adaptpool_layer(
  adaptpool_formats
  bytes.cc
  disk_file.cc
  npy.cc
  npz.cc
  row_major.cc
  safetensors.cc
  source_folder.cc
  tensor_file.cc
  zip_archive.cc)
target_link_libraries(
  adaptpool_formats
  PUBLIC adaptpool::core absl::function_ref absl::strings
  PRIVATE libzip::zip nlohmann_json::nlohmann_json)
