// What the fuzzers of the file formats share.

#ifndef ADAPTPOOL_TESTS_FUZZ_TENSOR_FILE_CHECKS_H_
#define ADAPTPOOL_TESTS_FUZZ_TENSOR_FILE_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace adaptpool::cli {

// Opens `bytes` as a file. If that works, aborts unless each member reads as its header says, and
// comes back the same from a file written like it.
void CheckTensorFile(const std::string& bytes);

// libFuzzer's mutation, but now and then from one of the valid `seeds`, and half of the time with
// `repair` to put the header's length right. Otherwise few inputs would get past their first bytes.
size_t MutateTensorFile(uint8_t* data, size_t size, size_t max_size, unsigned random,
                        std::span<const std::string> seeds, void (*repair)(std::string&));

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_TESTS_FUZZ_TENSOR_FILE_CHECKS_H_
