// Flags' values as people type them. An error names the flag and the value.

#ifndef ADAPTPOOL_CLIENT_CLI_FLAGS_VALUE_PARSING_H_
#define ADAPTPOOL_CLIENT_CLI_FLAGS_VALUE_PARSING_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace adaptpool::cli {

// One or more whole numbers, none negative: 5,7 or 5x7 or "(5, 7)" or "[5 7]".
absl::StatusOr<std::vector<int64_t>> ParseNumbers(const char* flag, const std::string& text);

// The same, where `none` in any case also stands for kKeepSize.
absl::StatusOr<std::vector<int64_t>> ParseSizes(const char* flag, const std::string& text);

// 500ms, 10s, 2m, 1h30m, or a number of seconds.
absl::StatusOr<std::chrono::milliseconds> ParseDuration(const char* flag, const std::string& text);

// A number, nan or inf. A whole number that a double would round is an error.
absl::StatusOr<double> ParseExactNumber(const char* flag, const std::string& text);

}  // namespace adaptpool::cli

#endif  // ADAPTPOOL_CLIENT_CLI_FLAGS_VALUE_PARSING_H_
