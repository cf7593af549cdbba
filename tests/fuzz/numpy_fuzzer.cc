// Fuzzes .npy and .npz together: an archive's members go through the parser of .npy.

#include <vector>

#include "formats/bytes.h"
#include "formats/zip_archive.h"
#include "tests/fuzz/tensor_file_checks.h"

namespace adaptpool::cli {
namespace {

// For version 1, whose header ends at the first newline.
void RepairNpyLength(std::string& bytes) {
  const size_t end = bytes.find('\n', 10);
  if (bytes.starts_with("\x93NUMPY\1") && end != std::string::npos) {
    bytes.replace(8, 2, LittleEndian(end + 1 - 10, 2));
  }
}

std::string NpySeed(const std::string& header, int data_bytes) {
  std::string bytes = "\x93NUMPY" + LittleEndian(1, 4) + header + "\n";
  RepairNpyLength(bytes);
  for (int i = 0; i < data_bytes; ++i) bytes += static_cast<char>(i);
  return bytes;
}

std::vector<std::string> NumpySeeds() {
  std::vector<std::string> seeds = {
      NpySeed("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }", 24),
      NpySeed("{u'shape': (3L, 5L, 1L, 7L), 'descr': \">i2\", 'fortran_order': True}", 210),
      NpySeed("{'descr': [('a', '<f4', (2,))], 'fortran_order': False, 'shape': (1,), }", 8),
  };
  for (const bool deflated : {false, true}) {
    std::vector<ZipEntry> entries;
    for (const char* name : {"a.npy", "b/c.npy", "d"}) {
      entries.push_back({name, deflated, std::make_unique<MemoryStore>(seeds[entries.size()])});
    }
    MemoryStore archive;
    WriteZip(entries, archive).IgnoreError();
    seeds.push_back(archive.ReadString(0, archive.size()).value());
  }
  return seeds;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned random) {
  static const std::vector<std::string> seeds = NumpySeeds();
  return MutateTensorFile(data, size, max_size, random, seeds, RepairNpyLength);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  CheckTensorFile({data, data + size});
  return 0;
}

}  // namespace adaptpool::cli
