find_package(CLI11 CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

adaptpool_layer(
  adaptpool_cli_lib
  backend.cc
  batch/file_discovery.cc
  batch/file_task.cc
  batch/input_search.cc
  batch/joined_output.cc
  batch/member_selection.cc
  batch/old_outputs.cc
  batch/output_group.cc
  batch/report.cc
  batch/run_batch.cc
  batch/worker.cc
  commands/bench.cc
  commands/explain.cc
  commands/health_and_info.cc
  commands/pool.cc
  console.cc
  disk/digest.cc
  disk/file.cc
  disk/output_file.cc
  disk/output_record.cc
  flags/server_flags.cc
  flags/spec_flags.cc
  memory_limit.cc)
target_link_libraries(
  adaptpool_cli_lib
  PUBLIC adaptpool_formats adaptpool::client adaptpool::core
  PRIVATE adaptpool::proto absl::cleanup absl::str_format absl::time nlohmann_json::nlohmann_json
          Threads::Threads)
target_include_directories(adaptpool_cli_lib SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

add_executable(adaptpool main.cc)
target_link_libraries(adaptpool PRIVATE adaptpool_cli_lib CLI11::CLI11)
# CLI11 is slow to optimize, and even unoptimized it is under a tenth of the command's start-up.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
adaptpool_warnings(adaptpool)
