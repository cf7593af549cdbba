#ifndef ADAPTPOOL_SERVER_CONFIG_UNITS_H_
#define ADAPTPOOL_SERVER_CONFIG_UNITS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace adaptpool::server {

inline constexpr int64_t kKiB = int64_t{1} << 10;
inline constexpr int64_t kMiB = int64_t{1} << 20;
inline constexpr int64_t kGiB = int64_t{1} << 30;

// Reads "4096", "128MiB" or "1.5 GB", in any case. As in Kubernetes, the "B" may be left out, and
// only a unit with an "i" is a power of 1024.
std::optional<int64_t> ParseSize(std::string_view text);

// "128MiB" for a whole number of some unit, which ParseSize reads back; else "1234 bytes".
std::string FormatSize(int64_t bytes);

// Reads "30s", "500ms" or "1m30s". A bare number is in seconds. At most a year, and not negative.
std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text);
std::string FormatDuration(std::chrono::milliseconds duration);

}  // namespace adaptpool::server

#endif  // ADAPTPOOL_SERVER_CONFIG_UNITS_H_
