#include <array>

#include "formats/bytes.h"
#include "tests/fuzz/tensor_file_checks.h"

namespace adaptpool::cli {
namespace {

// The seeds' data holds no brace, so the header ends at the last one.
void RepairSafetensorsLength(std::string& bytes) {
  const size_t end = bytes.rfind('}');
  if (end != std::string::npos && end >= 8) bytes.replace(0, 8, LittleEndian(end + 1 - 8, 8));
}

std::string SafetensorsSeed(const std::string& header, size_t data_bytes) {
  return LittleEndian(header.size(), 8) + header +
         std::string("abcdefghijklmnopqrstuvwxyz", data_bytes);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned random) {
  static const std::array seeds = {
      SafetensorsSeed(R"json({"(5, 7)":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}})json",
                      24),
      SafetensorsSeed(R"({"__metadata__":{"k":"\u00e9"},)"
                      R"("5x7":{"dtype":"BF16","shape":[3],"data_offsets":[3,9],"x":[{},1.5,-1]},)"
                      R"("\u202e":{"dtype":"F8_E4M3","shape":[3],"data_offsets":[0,3]}})",
                      9),
  };
  return MutateTensorFile(data, size, max_size, random, seeds, RepairSafetensorsLength);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  CheckTensorFile({data, data + size});
  return 0;
}

}  // namespace adaptpool::cli
